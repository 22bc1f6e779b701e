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
  /** Changes with each sweep. */
  epoch: string;
  open: boolean;
  /** Tells a pod whose leaves work on, though nobody may join them, from one that is being swept. */
  wasOpened?: boolean;
  /** When each holder's lease lapses. */
  holders: Record<string, number>;
  usedAt: number;
  /** The fingerprints of what the pod keeps between leaves, as `Stock` writes them. */
  stock?: string;
  /** Set while no leaf has been in the pod since it was swept: the repository that it is ready for. */
  restockedFor?: string;
}

export interface Claim {
  pool: string;
  tenant: string;
  holder: string;
  ttlMs: number;
  pods: { uid: string; cap: number }[];
  /** The id of the repository that the leaf checks out. */
  repository?: string;
}

export interface Grant {
  uid: string;
  epoch: string;
  /** The holder is alone in the pod, and must sweep it and then `open` it. */
  mustSweep: boolean;
  /** The claim's repository, if the pod was restocked for it. That sweep need only be waited for. */
  restockedFor?: string;
  /** With `mustSweep` the pod's state no longer has it, and the holder says what stays when it leaves. */
  stock?: string;
}

/** How long a pod is kept for a tenant that has stopped asking. */
const RESERVED_MS = 2000;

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

// A tenant that has no pod, or two fewer than another, leaves its name in KEYS[2]. The others then
// keep out of their emptiest pod until it drains, or a long fan-out would hold every pod for ever.
// KEYS[3] has the pods that it asked for, so that none is kept for it which cannot serve it.
//
// A leaf with a repository starts in a pod that was swept since the last leaf, unless leaves share it.
// Among the pods that are free, the cost prefers one that has the repository, and then one that has
// no other to lose. It is below 1, so that it never outweighs a leaf.
const ACQUIRE = `
local claim = cjson.decode(ARGV[1])
local function isRestocked(state) return claim.repository ~= nil and state.restockedFor == claim.repository end
local function costOf(pod)
  local state = pod.state
  local cost = pod.joinable and 0 or state.tenant and 0.2 or 0.1
  if not claim.repository then return cost + (state.stock and 0.3 or 0) end
  if isRestocked(state) then return 0 end
  if not state.stock then return 0.3 + cost end
  return (string.find(state.stock, claim.repository, 1, true) and 0.05 or 0.6) + cost
end
local starved, starvedOf = unpack(redis.call('MGET', KEYS[2], KEYS[3]))
local wanted = starvedOf and cjson.decode(starvedOf)
local pods, emptiest, held, mostHeld = {}, nil, {}, 0
for _, pod in ipairs(claim.pods) do
  pod.state, pod.count = load(pod.uid)
  pod.joinable = pod.state.tenant == claim.tenant and pod.state.open and (pod.cap > 1 or not claim.repository)
  local tenant = pod.state.tenant or ''
  held[tenant] = (held[tenant] or 0) + 1
  mostHeld = math.max(mostHeld, held[tenant])
  local isStarvedOwn = tenant == starved and pod.count > 0
  local isOfUse = not isStarvedOwn and (not wanted or wanted[pod.uid])
  if isOfUse and (not emptiest or pod.count < emptiest.count) then emptiest = pod end
  table.insert(pods, pod)
end
local best
for _, pod in ipairs(pods) do
  local reserved = starved and starved ~= claim.tenant and pod == emptiest
  if not reserved and (pod.count == 0 or (pod.joinable and pod.count < pod.cap)) then
    pod.cost = pod.count + costOf(pod)
    -- Of two that were restocked, the earlier is more likely to have finished.
    local isEarlier = best and pod.cost == best.cost and isRestocked(pod.state) and pod.state.usedAt < best.state.usedAt
    if not best or pod.cost < best.cost or isEarlier then best = pod end
  end
end
if not best then
  local served = held[claim.tenant] and held[claim.tenant] + 2 > mostHeld
  if not served and (not starved or starved == claim.tenant) then
    local asked = {}
    for _, pod in ipairs(pods) do asked[pod.uid] = true end
    redis.call('SET', KEYS[2], claim.tenant, 'PX', ${RESERVED_MS})
    redis.call('SET', KEYS[3], cjson.encode(asked), 'PX', ${RESERVED_MS})
  end
  return nil
end
if starved == claim.tenant then redis.call('DEL', KEYS[2], KEYS[3]) end
local restocked = isRestocked(best.state)
local state = best.joinable and best.state
  or { tenant = claim.tenant, epoch = restocked and best.state.epoch or ARGV[2], open = false, holders = {} }
state.holders[claim.holder] = now + claim.ttlMs
save(best.uid, state)
return cjson.encode({
  uid = best.uid, epoch = state.epoch, mustSweep = not best.joinable,
  restockedFor = restocked and claim.repository or nil, stock = best.state.stock,
})`;

const SET_STOCK = "state.stock = ARGV[3] ~= '' and ARGV[3] or nil";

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
    const starved = `${this.#store.prefix}:lease:v1:starved:${claim.pool}`;
    const keys = [this.#key, starved, `${starved}:pods`];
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
    return this.#asHolder("state.open = true; state.wasOpened = true", uid, holder);
  }

  setStock(uid: string, holder: string, stock: string): Promise<boolean> {
    return this.#asHolder(SET_STOCK, uid, holder, stock);
  }

  /** Releases a pod that its only holder has just swept, in the shell of the new `epoch`. */
  releaseRestocked(
    uid: string,
    holder: string,
    { stock, repository, epoch }: { stock: string; repository: string; epoch: string },
  ): Promise<boolean> {
    const change = `state.holders[holder] = nil; state.open = false; ${SET_STOCK}
      state.restockedFor = ARGV[4]; state.epoch = ARGV[5]`;
    return this.#asHolder(change, uid, holder, stock, repository, epoch);
  }

  /** A pod that is not left `clean` takes no more leaves until it has been swept. */
  release(uid: string, holder: string, clean: boolean, stock?: string): Promise<boolean> {
    const change = `state.holders[holder] = nil; state.open = state.open and ARGV[4] == 'true'
      ${stock === undefined ? "" : SET_STOCK}`;
    return this.#asHolder(change, uid, holder, stock ?? "", String(clean));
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
