import type { Store } from "./keys.ts";
import { fromStore } from "./redis.ts";

// The operator's part in the pods' leases, which harness-lib/pool/leases.ts otherwise keeps.

/** A ReplicaSet that shrinks removes the pods with the lowest cost first. Absent, it is 0. */
export const DELETION_COST = "controller.kubernetes.io/pod-deletion-cost";
/** The cost of a pod that the operator has chosen for removal. */
export const LEAVING_COST = "-2000000000";
/** The tenant of such a pod. */
export const LEAVING = "leaving";

/** A closed pod that is still there after this long is swept, and serves again. */
const CLOSED_MS = 30_000;
/** A lease that lapsed this long ago is that of a dead process, as core/sandbox/main.sh has it. */
const ABANDONED_MS = 180_000;

export interface PodUse {
  tenant: string;
  /** How many leaves are at work in it. A sweep is none. */
  leaves: number;
  /** Whether more leaves of its tenant may join those. */
  isOpen: boolean;
  usedAt: number;
}

const PRELUDE = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function holders(state)
  local count = 0
  for _, expiry in pairs(state.holders) do
    if expiry > now - ${ABANDONED_MS} then count = count + 1 end
  end
  return count
end
`;

const LIST = `${PRELUDE}
local all, uses = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #all, 2 do
  local state = cjson.decode(all[i + 1])
  local leaves = (state.open or state.wasOpened) and holders(state) or 0
  uses[all[i]] = { tenant = state.tenant, leaves = leaves, isOpen = state.open, usedAt = state.usedAt }
end
return cjson.encode(uses)`;

const CLOSE = `${PRELUDE}
local closed = {}
for i = 2, #ARGV do
  if #closed == tonumber(ARGV[1]) then break end
  local json = redis.call('HGET', KEYS[1], ARGV[i])
  local state = json and cjson.decode(json)
  if not state or state.tenant == '${LEAVING}' or holders(state) == 0 then
    redis.call('HSET', KEYS[1], ARGV[i], cjson.encode({
      tenant = '${LEAVING}', epoch = '${LEAVING}', open = false, usedAt = now,
      holders = { operator = now + ${CLOSED_MS} },
    }))
    table.insert(closed, ARGV[i])
  end
end
return closed`;

const REOPEN = `
for _, uid in ipairs(ARGV) do
  local json = redis.call('HGET', KEYS[1], uid)
  if json and cjson.decode(json).tenant == '${LEAVING}' then redis.call('HDEL', KEYS[1], uid) end
end`;

/** By the pod's UID. A pod that no leaf has used since its last sweep is absent. */
export async function readPodUses(store: Store): Promise<Map<string, PodUse>> {
  const json = await fromStore(store.redis.eval(LIST, 1, keyOf(store)));
  return new Map(Object.entries(JSON.parse(String(json))));
}

/**
 * Closes to new leaves the first `count` of these pods that nobody is in, and gives their UIDs. It
 * takes a lease on each, so a leaf that asks at the same moment gets either the pod or none of it.
 */
export async function closeIdlePods(store: Store, uids: string[], count: number) {
  return (await fromStore(store.redis.eval(CLOSE, 1, keyOf(store), count, ...uids))) as string[];
}

export async function reopenPods(store: Store, uids: string[]): Promise<void> {
  await fromStore(store.redis.eval(REOPEN, 1, keyOf(store), ...uids));
}

function keyOf({ prefix }: Store): string {
  return `${prefix}:lease:v1:pods`;
}
