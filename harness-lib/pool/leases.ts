import { randomUUID } from "node:crypto";
import type { Store } from "../../core/store/keys.ts";
import { fromStore } from "../../core/store/redis.ts";
import { Clock } from "./clock.ts";

/**
 * Who is in each pod, as one Redis hash from a pod's UID to its state. A pod serves one tenant, a
 * configRef, at a time. One with no state, or not `open`, must be swept before anyone joins it.
 */
export interface PodState {
  tenant: string;
  /** Changes with each sweep. Leaves never learn it, so it also seals the git mirrors. */
  epoch: string;
  open: boolean;
  /** When each holder's lease lapses. */
  holders: Record<string, number>;
  usedAt: number;
}

export interface Claim {
  pool: string;
  tenant: string;
  holder: string;
  ttlMs: number;
  pods: { uid: string; cap: number }[];
}

export interface Grant {
  uid: string;
  epoch: string;
  /** The holder is alone in the pod, and must sweep it and then `open` it. */
  mustSweep: boolean;
}

const PRELUDE = `
local function load(uid)
  local json = redis.call('HGET', KEYS[1], uid)
  local state = json and cjson.decode(json) or { holders = {} }
  local count = 0
  for holder, expiry in pairs(state.holders) do
    if lapsed(expiry) then state.holders[holder] = nil; state.open = false else count = count + 1 end
  end
  return state, count
end
local function save(uid, state)
  state.usedAt = now
  redis.call('HSET', KEYS[1], uid, cjson.encode(state))
end
`;

// A tenant that has no pod at all leaves its name in KEYS[2]. The others then keep out of the
// emptiest pod until it drains, or a long fan-out would hold every pod for ever.
const ACQUIRE = `
local claim = cjson.decode(ARGV[1])
local starved = redis.call('GET', KEYS[2])
local pods, emptiest, served = {}, nil, false
for _, pod in ipairs(claim.pods) do
  pod.state, pod.count = load(pod.uid)
  pod.joinable = pod.state.tenant == claim.tenant and pod.state.open
  served = served or pod.state.tenant == claim.tenant
  if not emptiest or pod.count < emptiest.count then emptiest = pod end
  table.insert(pods, pod)
end
local best
for _, pod in ipairs(pods) do
  local reserved = starved and starved ~= claim.tenant and pod == emptiest
  if not reserved and (pod.count == 0 or (pod.joinable and pod.count < pod.cap)) then
    pod.cost = pod.count + (pod.joinable and 0 or pod.state.tenant and 0.6 or 0.5)
    if not best or pod.cost < best.cost then best = pod end
  end
end
if not best then
  if not served and (not starved or starved == claim.tenant) then
    redis.call('SET', KEYS[2], claim.tenant, 'PX', 2000)
  end
  return nil
end
if starved == claim.tenant then redis.call('DEL', KEYS[2]) end
local state = best.joinable and best.state
  or { tenant = claim.tenant, epoch = ARGV[2], open = false, holders = {} }
state.holders[claim.holder] = now + claim.ttlMs
save(best.uid, state)
return cjson.encode({ uid = best.uid, epoch = state.epoch, mustSweep = not best.joinable })`;

const AS_HOLDER = `
local uid, holder = ARGV[1], ARGV[2]
local state, count = load(uid)
if not state.holders[holder] then return 0 end
`;

export class Leases {
  readonly clock: Clock;
  readonly #store: Store;
  readonly #key: string;

  constructor(store: Store, ttlMs = 30_000) {
    this.clock = new Clock(store, ttlMs);
    this.#store = store;
    this.#key = `${store.prefix}:lease:v1:pods`;
  }

  /** Takes a place in the least busy pod that may serve the tenant, if there is one. */
  async acquire(claim: Claim): Promise<Grant | undefined> {
    const keys = [this.#key, `${this.#store.prefix}:lease:v1:starved:${claim.pool}`];
    const grant = await this.clock.run(
      PRELUDE + ACQUIRE,
      keys,
      JSON.stringify(claim),
      randomUUID(),
    );
    return grant ? JSON.parse(String(grant)) : undefined;
  }

  /** Each of these gives false if the lease has lapsed. */
  renew(uid: string, holder: string, ttlMs: number): Promise<boolean> {
    return this.#asHolder("state.holders[holder] = now + ARGV[3]", uid, holder, ttlMs);
  }

  open(uid: string, holder: string): Promise<boolean> {
    return this.#asHolder("state.open = true", uid, holder);
  }

  /** A pod that is not left `clean` takes no more leaves until it has been swept. */
  release(uid: string, holder: string, clean: boolean): Promise<boolean> {
    const change = "state.holders[holder] = nil; state.open = state.open and ARGV[3] == 'true'";
    return this.#asHolder(change, uid, holder, String(clean));
  }

  /** Drops the state of a pod in which nobody but `holder` is. */
  async forget(uid: string, holder = ""): Promise<void> {
    const script = `
      local state, count = load(ARGV[1])
      if count == (state.holders[ARGV[2]] and 1 or 0) then redis.call('HDEL', KEYS[1], ARGV[1]) end`;
    await this.clock.run(PRELUDE + script, [this.#key], uid, holder);
  }

  async get(uid: string): Promise<PodState | undefined> {
    const json = await fromStore(this.#store.redis.hget(this.#key, uid));
    return json ? JSON.parse(json) : undefined;
  }

  async list(): Promise<Map<string, PodState>> {
    const states = await fromStore(this.#store.redis.hgetall(this.#key));
    return new Map(Object.entries(states).map(([uid, json]) => [uid, JSON.parse(json)]));
  }

  async #asHolder(change: string, ...args: (string | number)[]): Promise<boolean> {
    const script = `${PRELUDE}${AS_HOLDER}${change}; save(uid, state); return 1`;
    return (await this.clock.run(script, [this.#key], ...args)) === 1;
  }
}
