import type { Store } from "../../core/store/keys.ts";
import { Clock } from "../pool/clock.ts";

// A hold is {owner, expiry}, with an expiry of 0 for a leaf that was handed back.
const PRELUDE = `
local holds, open, record = KEYS[1], KEYS[2], KEYS[3]
local id, owner, ttl = ARGV[1], ARGV[2], ARGV[3]
local function isLive(hold) return hold.expiry > 0 and not lapsed(hold.expiry) end
local function save(expiry) redis.call('HSET', holds, id, cjson.encode({ owner = owner, expiry = expiry })) end
`;

// An owner that has no hold is a replica of 0.2.0, whose only claim to the leaf was its job.
const TAKE = `
if redis.call('HEXISTS', open, id) == 0 then return 0 end
local hold = cjson.decode(redis.call('HGET', holds, id) or '{"expiry":0}')
if hold.owner == redis.call('HGET', record, 'owner') and isLive(hold) then return 0 end
redis.call('HSET', record, 'owner', owner, 'writes', 0)
save(now + ttl)
return 1`;

const AS_OWNER = "if redis.call('HGET', record, 'owner') ~= owner then return 0 end";

const LIST = `
local all, found = redis.call('HGETALL', holds), {}
for at = 1, #all, 2 do
  if redis.call('HEXISTS', open, all[at]) == 0 then redis.call('HDEL', holds, all[at])
  else table.insert(found, { all[at], isLive(cjson.decode(all[at + 1])) and 1 or 0 }) end
end
return found`;

/**
 * Says which leaves have an owner that is alive. The queue cannot: its locks run out while Redis is
 * away, and it then gives every running leaf's job to a second replica.
 */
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
    return this.#run(`${AS_OWNER} save(now + ttl) return 1`, sessionId, owner);
  }

  /** Lets another replica take the leaf at once. */
  async handBack(sessionId: string, owner: string): Promise<void> {
    await this.#run(`${AS_OWNER} save(0)`, sessionId, owner);
  }

  /** Whether its owner is alive, for each open leaf that has had one. Drops the holds of the rest. */
  async list(): Promise<Map<string, boolean>> {
    const keys = [`${this.#base}:holds`, `${this.#base}:open`];
    const holds = (await this.clock.run(PRELUDE + LIST, keys)) as [string, number][];
    return new Map(holds.map(([sessionId, live]) => [sessionId, live === 1]));
  }

  async #run(script: string, sessionId: string, owner: string): Promise<boolean> {
    const keys = ["holds", "open", `record:${sessionId}`].map((name) => `${this.#base}:${name}`);
    // The fields of a record are JSON.
    const args = [sessionId, JSON.stringify(owner), this.#ttlMs];
    return (await this.clock.run(PRELUDE + script, keys, ...args)) === 1;
  }
}
