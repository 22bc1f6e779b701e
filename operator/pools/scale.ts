import type { Bounds } from "../../core/sandbox/elastic-pool.ts";

/** What the last decision on a pool leaves for the next. */
export interface ScaleMemory {
  /** The scale that it saw. */
  replicas: number;
  /** The needs of the quiet period that no later one has equalled: the oldest and highest first. */
  peaks: { pods: number; at: number }[];
}

export interface ScaleFacts {
  bounds: Pick<Bounds, "min" | "max" | "quietMs">;
  /** The Deployment's scale now. */
  replicas: number;
  /** The pods that are known to be needed. */
  needed: number;
  /** Whether more may be needed, as when Redis is away. */
  isUncertain: boolean;
  now: number;
}

/**
 * The scale that a pool should have, as a pure function. It grows at once to what is needed, and
 * shrinks to the most that was needed in the quiet period. The pods that it had at a start of the
 * operator, in an outage, or by someone else's hand count as needed at that moment.
 */
export function decideScale(facts: ScaleFacts, last: ScaleMemory | undefined) {
  const { bounds, replicas, needed, isUncertain, now } = facts;
  const mayNeedAll = isUncertain || !last || replicas > last.replicas;
  const pods = mayNeedAll ? Math.max(needed, replicas) : needed;
  const earlier = (last?.peaks ?? []).filter(
    (peak) => peak.pods > pods && now - peak.at < bounds.quietMs,
  );
  const kept = Math.min(replicas, earlier[0]?.pods ?? pods);
  const ceiling = isUncertain ? Math.max(bounds.max, replicas) : bounds.max;
  const target = Math.max(Math.min(kept, ceiling), withinBounds(needed, bounds));
  const memory: ScaleMemory = { replicas, peaks: [...earlier, { pods, at: now }] };
  return { target, memory };
}

export function withinBounds(pods: number, { min, max }: Pick<Bounds, "min" | "max">): number {
  return Math.max(min, Math.min(pods, max));
}
