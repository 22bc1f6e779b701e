import { conditionOf, type PodFailure, type PromotedBundle } from "../../core/resource/schema.ts";

/** The pods of a resource that is Ready, or holds a candidate. */
export function describePods({ metadata, spec, status }: PromotedBundle): string {
  const state =
    conditionOf(status, "Ready")?.status === "True" ? `; ${metadata.name} is Ready` : "";
  const headline = `${status?.pods?.summary} warm in the pool "${spec.pool}"${state}`;
  return [headline, ...(status?.pods?.failures ?? []).map(describeFailure)].join("\n");
}

export function describeFailure({ pod, reason, message }: PodFailure): string {
  return `${pod}: ${reason}: ${message}`;
}
