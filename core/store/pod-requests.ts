import { demandChannel } from "./demand.ts";
import type { Store } from "./keys.ts";
import { fromStore } from "./redis.ts";

// Whatever needs a place in a pod and is not in the harness's line asks for it here: a leaf of a
// LeafRunner, or a push that wants to probe a pool. A request lapses unless it is made again.

export const REQUEST_MS = 15_000;

export interface PodRequest {
  /** A request that is made again counts once. */
  id: string;
  pool: string;
  digest?: string;
}

const PRELUDE = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
`;

const ADD = `${PRELUDE}
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now)
local isNew = redis.call('ZADD', KEYS[1], now + ${REQUEST_MS}, ARGV[1]) == 1
redis.call('PEXPIRE', KEYS[1], ${REQUEST_MS})
if isNew then redis.call('PUBLISH', ARGV[2], ARGV[3]) end`;

const LIST = `${PRELUDE} return redis.call('ZRANGEBYSCORE', KEYS[1], now, '+inf')`;

export async function requestPod(store: Store, request: PodRequest): Promise<void> {
  const args = [memberOf(request), demandChannel(store), request.pool];
  await fromStore(store.redis.eval(ADD, 1, keyOf(store), ...args));
}

export async function withdrawRequest(store: Store, request: PodRequest): Promise<void> {
  await fromStore(store.redis.zrem(keyOf(store), memberOf(request)));
}

/** The request of a push that has found no pod to probe. Any leaf's pod answers it too. */
export function probeRequest(pool: string): PodRequest {
  return { id: "probe", pool };
}

export async function listRequests(store: Store): Promise<PodRequest[]> {
  const members = (await fromStore(store.redis.eval(LIST, 1, keyOf(store)))) as string[];
  return members.map((member) => JSON.parse(member));
}

function keyOf({ prefix }: Store): string {
  return `${prefix}:lease:v1:requests`;
}

function memberOf({ id, pool, digest }: PodRequest): string {
  return JSON.stringify({ id, pool, digest });
}
