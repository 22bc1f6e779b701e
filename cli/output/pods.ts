import type { PodFailure, PromotedBundle } from "../../core/resource/schema.ts";

/** The pods of a Ready resource. */
export function describePods({ metadata, spec, status }: PromotedBundle): string {
  const headline = `${status?.pods?.summary} warm in the pool "${spec.pool}"; ${metadata.name} is Ready`;
  return [headline, ...(status?.pods?.failures ?? []).map(describeFailure)].join("\n");
}

export function describeFailure({ pod, reason, message }: PodFailure): string {
  return `${pod}: ${reason}: ${message}`;
}
