import type { Store } from "./keys.ts";
import { fromStore } from "./redis.ts";

/** What the leaves of all harness replicas ask of one pool. */
export interface Demand {
  /** Leaves that have left the line, and have not ended. */
  running: number;
  waiting: number;
  /** The bundles that the waiting leaves need, the most urgent first. */
  digests: string[];
}

/** Carries a pool's name each time that a leaf joins its line. Messages can be lost, so poll too. */
export function demandChannel({ prefix }: Store): string {
  return `${prefix}:leaf:v1:line:joined`;
}

/** By pool. One in which no leaf runs or waits is absent. */
export async function readDemand({ redis, prefix }: Store): Promise<Map<string, Demand>> {
  const base = `${prefix}:leaf:v1`;
  const [open, holds] = await fromStore(
    Promise.all([redis.hgetall(`${base}:open`), redis.hgetall(`${base}:holds`)]),
  );
  const pools = new Map<string, Demand>();
  for (const [sessionId, json] of Object.entries(open)) {
    const { pool, configRef } = JSON.parse(json);
    const demand: Demand = pools.get(pool) ?? { running: 0, waiting: 0, digests: [] };
    pools.set(pool, demand);
    demand[sessionId in holds ? "running" : "waiting"] += 1;
    if (configRef && !demand.digests.includes(configRef)) demand.digests.push(configRef);
  }
  return pools;
}
