import type { Store } from "../../../core/store/keys.ts";
import { Clock } from "../../pool/clock.ts";
import { LINE_FUNCTIONS } from "./structure.ts";

/** Lua for `Clock.run`, with the prefix of the leaves' keys as its first key. */
export const HOLD_FUNCTIONS = `
local base = KEYS[1]
${LINE_FUNCTIONS}
local holds, open = base .. ':holds', base .. ':open'
local function recordOf(id) return base .. ':record:' .. id end
local function saveHold(id, leaf, owner, ttl)
  redis.call('HSET', holds, id, cjson.encode({ owner = owner, expiry = now + ttl }))
  blockJob(leaf, ttl * 2)
end
local function hasLiveOwner(id, leaf)
  local owner = redis.call('HGET', recordOf(id), 'owner')
  local hold = cjson.decode(redis.call('HGET', holds, id) or '{}')
  if not owner or hold.owner == owner then
    return jobIsLocked(leaf) or (owner and hold.expiry > 0 and not lapsed(hold.expiry))
  end
  -- An owner without a hold is a replica of 0.2.0, which cannot renew its lock in an outage either.
  return jobIsLocked(leaf) or not lapsed(0)
end
local function takeLeaf(id, leaf, owner, ttl)
  stepOut(id, leaf)
  redis.call('HSET', recordOf(id), 'owner', owner, 'writes', 0)
  saveHold(id, leaf, owner, ttl)
end`;

const PRELUDE = `${HOLD_FUNCTIONS}
local id, owner, ttl = ARGV[1], ARGV[2], ARGV[3]
local leaf = inLine(id)
if not leaf or redis.call('HEXISTS', open, id) == 0 then return 0 end`;

const AS_OWNER = `${PRELUDE}
if redis.call('HGET', recordOf(id), 'owner') ~= owner then return 0 end`;

const TAKE = `${PRELUDE}
if hasLiveOwner(id, leaf) then return 0 end
takeLeaf(id, leaf, owner, ttl)
return 1`;

const RENEW = `${AS_OWNER}
saveHold(id, leaf, owner, ttl)
return 1`;

// A leaf that was asked to stop must not wait for a pod to do so. As an orphan, it is ended soon.
const HAND_BACK = `${AS_OWNER}
redis.call('HDEL', recordOf(id), 'owner')
redis.call('HDEL', holds, id)
dropJob(leaf)
if redis.call('HEXISTS', recordOf(id), 'stop') == 0 then stepIn(id, leaf) end`;

const ORPHANS = `${HOLD_FUNCTIONS}
local orphans = {}
for _, pool in ipairs(redis.call('SMEMBERS', lineKey('pools'))) do
  for _, id in ipairs(redis.call('SMEMBERS', lineKey('out', pool))) do
    if redis.call('HEXISTS', open, id) == 0 then leaveLine(id)
    elseif not hasLiveOwner(id, inLine(id)) then table.insert(orphans, id) end
  end
end
return orphans`;

/** Says which of the leaves that have left the line have an owner that is alive. */
export class Holds {
  readonly clock: Clock;
  readonly #base: string;
  readonly #ttlMs: number;

  constructor(store: Store, ttlMs: number) {
    this.clock = new Clock(store, ttlMs);
    this.#base = `${store.prefix}:leaf:v1`;
    this.#ttlMs = ttlMs;
  }

  /** Makes `owner` the leaf's, unless it has ended or its owner is alive. */
  take(sessionId: string, owner: string): Promise<boolean> {
    return this.#run(TAKE, sessionId, owner);
  }

  /** Gives false if the leaf has another owner. */
  renew(sessionId: string, owner: string): Promise<boolean> {
    return this.#run(RENEW, sessionId, owner);
  }

  /** Puts the leaf back in the line, in the place that it had. */
  async handBack(sessionId: string, owner: string): Promise<void> {
    await this.#run(HAND_BACK, sessionId, owner);
  }

  /** The leaves that have left the line, and whose owner is gone. */
  async orphans(): Promise<string[]> {
    return (await this.clock.run(ORPHANS, [this.#base])) as string[];
  }

  async #run(script: string, sessionId: string, owner: string): Promise<boolean> {
    // The fields of a record are JSON.
    const args = [sessionId, JSON.stringify(owner), this.#ttlMs];
    return (await this.clock.run(script, [this.#base], ...args)) === 1;
  }
}
