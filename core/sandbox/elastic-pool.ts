import type { V1Deployment, V1Pod } from "@kubernetes/client-node";
import { GROUP } from "../resource/names.ts";
import { whyNotReady } from "./pod.ts";

/**
 * The chart writes a pool's bounds on its Deployment. So they change in the same write that adds or
 * removes `replicas`, and the operator never scales a pool that has just become fixed.
 */
const ANNOTATIONS = {
  min: `${GROUP}/min-replicas`,
  max: `${GROUP}/max-replicas`,
  quietSeconds: `${GROUP}/quiet-seconds`,
  scaledBy: `${GROUP}/scaled-by`,
};

/** Such a pod does not come up by waiting. One that cannot be scheduled may, as a node is added. */
const FAILED_START = /^(\w*BackOff|Err|InvalidImageName|\w+Error\b)/;

export interface Bounds {
  min: number;
  max: number;
  /** How long a pod must be surplus before it is removed. */
  quietMs: number;
  /** Whether someone else's autoscaler sets the scale. */
  isExternal: boolean;
}

/** Why a pool that is asked for pods lacks some. */
export interface Holdup {
  message: string;
  /** Whether someone has to mend it. */
  isFailure: boolean;
}

export function deploymentName(pool: string): string {
  return `promote-pool-${pool}`;
}

/** Gives nothing for a fixed pool. */
export function boundsOf({ metadata }: V1Deployment): Bounds | undefined {
  const annotations = metadata?.annotations ?? {};
  const min = Number(annotations[ANNOTATIONS.min]);
  const max = Number(annotations[ANNOTATIONS.max]);
  const quietMs = Number(annotations[ANNOTATIONS.quietSeconds]) * 1000;
  if (![min, max, quietMs].every(Number.isInteger) || min < 0 || min > max) return undefined;
  return { min, max, quietMs, isExternal: annotations[ANNOTATIONS.scaledBy] === "external" };
}

export function withHoldup(message: string, holdup: Holdup | undefined): string {
  return holdup ? `${message} ${holdup.message}` : message;
}

/** Gives nothing while the pods that are not ready are only starting. */
export function holdupOf({ spec, status }: V1Deployment, pods: V1Pod[]): Holdup | undefined {
  if (spec?.replicas === 0) return undefined;
  const causes = pods.map((pod) => whyNotReady(pod) ?? "");
  const failure = causes.find((cause) => FAILED_START.test(cause));
  if (failure) return { message: failure, isFailure: true };
  const refusal = status?.conditions?.find(({ type }) => type === "ReplicaFailure")?.message;
  // A quota that admits some pods, or counts those that are ending, is no failure.
  if (refusal) {
    return { message: refusal, isFailure: pods.every((pod) => pod.status?.phase === "Failed") };
  }
  const message = causes.find((cause) => cause.startsWith("Unschedulable"));
  return message ? { message, isFailure: false } : undefined;
}
