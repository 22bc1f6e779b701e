import type { Store } from "./keys.ts";
import { runScript } from "./script.ts";

/** What the leaves of all harness replicas ask of one pool. */
export interface Demand {
  /** Leaves that have left the line, and have not ended. */
  running: number;
  waiting: number;
  /** The bundles that the waiting leaves need, the most urgent first. */
  digests: string[];
}

/** The tenant of a leaf without a bundle. That of any other is its digest. */
export const NO_BUNDLE = "unconfigured";

/** Past so many lanes, digests come in no particular order. */
const URGENT_LANES = 32;

/**
 * Lua that names the keys of the lines, which harness-lib/server/line/structure.ts explains and
 * writes. `base` must be the prefix of the leaves' keys.
 */
export const LINE_KEYS = `
local function lineKey(...) return table.concat({ base, 'line', ... }, ':') end
local function laneOf(ticket) return string.sub(ticket, 36) end
local function waitingIn(pool) return tonumber(redis.call('HGET', lineKey('waiting'), pool) or 0) end`;

const READ = `
local base = KEYS[1]
${LINE_KEYS}
local pools = {}
for _, pool in ipairs(redis.call('SMEMBERS', lineKey('pools'))) do
  local tenants = {}
  local function add(more) for _, tenant in ipairs(more) do table.insert(tenants, tenant) end end
  for _, ticket in ipairs(redis.call('ZRANGE', lineKey('tickets', pool), 0, ${URGENT_LANES - 1})) do
    add(redis.call('ZRANGE', lineKey('heads', pool, laneOf(ticket)), 0, -1))
  end
  add(redis.call('HKEYS', lineKey('tenants', pool)))
  table.insert(pools, { pool, redis.call('SCARD', lineKey('out', pool)), waitingIn(pool), tenants })
end
return pools`;

/** Carries a pool's name each time that a leaf joins its line. Messages can be lost, so poll too. */
export function demandChannel({ prefix }: Store): string {
  return `${prefix}:leaf:v1:line:joined`;
}

/** By pool. One in which no leaf runs or waits is absent. The length of a line costs nothing. */
export async function readDemand({ redis, prefix }: Store): Promise<Map<string, Demand>> {
  const pools = await runScript(redis, READ, [`${prefix}:leaf:v1`]);
  return new Map(
    (pools as [string, number, number, string[]][]).map(([pool, running, waiting, tenants]) => {
      const digests = [...new Set(tenants)].filter((tenant) => tenant !== NO_BUNDLE);
      return [pool, { running, waiting, digests }];
    }),
  );
}
