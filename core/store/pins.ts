import { hexOf } from "../digest.ts";
import { type Store, scanKeys } from "./keys.ts";
import { fromStore } from "./redis.ts";
import { runScript } from "./script.ts";

/**
 * Pins settle the race between admitting a leaf and removing its bundle from the pods. Each side
 * is one Lua script, so one of them comes first: either the pin holds and nothing is removed, or
 * the placement is retired and the leaf is refused.
 */

/** A bundle in a pool. */
export interface Placement {
  digest: string;
  pool: string;
}

/** Far longer than a harness's view of a resource can be stale. */
const MARK_SECONDS = 24 * 60 * 60;

// Redis's clock is the only one that every replica shares.
const PRELUDE = `
local pins, used, retired = KEYS[1], KEYS[2], KEYS[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', pins, '-inf', now)`;

/**
 * Keeps a bundle in the pods for `ttlMs`, or says that it has been retired. Pin again to extend.
 * A pin protects the digest in every pool, since a pod can be relabelled under a running leaf.
 * A revision that has been used retires later, which having been checked is no reason for.
 */
export async function pin(
  store: Store,
  placement: Placement,
  holder: string,
  ttlMs: number,
  { isUse = true } = {},
): Promise<boolean> {
  const script = `
    if redis.call('EXISTS', retired) == 1 then return 0 end
    redis.call('ZADD', pins, now + ARGV[2], ARGV[1])
    redis.call('PEXPIREAT', pins, redis.call('ZRANGE', pins, -1, -1, 'WITHSCORES')[2])
    if ARGV[3] == 'true' then redis.call('SET', used, now, 'EX', ${MARK_SECONDS}) end
    return 1`;
  return run(store, placement, script, holder, ttlMs, String(isUse));
}

export async function unpin(store: Store, placement: Placement, holder: string): Promise<void> {
  const script = `
    redis.call('ZREM', pins, ARGV[1])
    redis.call('SET', used, now, 'EX', ${MARK_SECONDS}, 'XX')`;
  await run(store, placement, script, holder);
}

/** Whether no leaf pins the digest, and none has for `idleMs`. */
export function isIdle(store: Store, placement: Placement, idleMs: number): Promise<boolean> {
  const script = `
    if redis.call('EXISTS', pins) == 1 then return 0 end
    return now - (redis.call('GET', used) or 0) >= tonumber(ARGV[1])`;
  return run(store, placement, script, idleMs);
}

/** If this gives true, no leaf holds the placement, and none can until it is reinstated. */
export function retireUnlessPinned(store: Store, placement: Placement): Promise<boolean> {
  const script = `
    if redis.call('EXISTS', pins) == 1 then return 0 end
    redis.call('SET', retired, now, 'EX', ${MARK_SECONDS})
    return 1`;
  return run(store, placement, script);
}

/** The digests that some leaf pins. */
export async function pinnedDigests(store: Store): Promise<string[]> {
  const keys = await scanKeys(store, `${store.prefix}:pin:v1:holders:*`);
  return keys.map((key) => `sha256:${key.slice(-64)}`);
}

export async function reinstate(store: Store, placements: Placement[]): Promise<void> {
  if (placements.length === 0) return;
  await fromStore(store.redis.del(placements.map((placement) => retiredKey(store, placement))));
}

async function run(
  store: Store,
  placement: Placement,
  script: string,
  ...args: (string | number)[]
) {
  const hex = hexOf(placement.digest);
  const keys = [
    `${store.prefix}:pin:v1:holders:${hex}`,
    `${store.prefix}:pin:v1:used:${hex}`,
    retiredKey(store, placement),
  ];
  return (await runScript(store.redis, PRELUDE + script, keys, ...args)) === 1;
}

function retiredKey({ prefix }: Store, { digest, pool }: Placement): string {
  return `${prefix}:pin:v1:retired:${pool}:${hexOf(digest)}`;
}
