import pMap from "p-map";
import {
  budgetKeys,
  indexKey,
  KEY_LIFETIME_SECONDS,
  partKey,
  type Store,
} from "../../core/store/keys.ts";
import { fromStore } from "../../core/store/redis.ts";
import { limitResults, readResultBytes } from "../../core/store/results-budget.ts";
import type { RoomRequest, Usage } from "../../core/store/usage.ts";
import { Queue } from "../queue.ts";
import { Inventory, type NamedDigests, type Stock, type StoredKey } from "./inventory.ts";
import { limitsFor, readMemory } from "./memory.ts";

export interface StoreSettings {
  /** How much of Redis's memory this installation may use. */
  memoryBytes: number;
  /** How long a key stays when no resource names it. */
  keepUnnamedSeconds: number;
}

export interface Resources {
  namedDigests(): NamedDigests;
  /** Retires now the revisions that are past their limit and that no leaf has used. */
  retireUnused(): Promise<void>;
}

const COUNT_EVERY_MS = 60_000;
const DAY_SECONDS = 24 * 60 * 60;
const TRIES = 5;

// A push that has begun since the count may count on a part that looked like garbage.
const DELETE_UNLESS_PUSHED = `
if redis.call('EXISTS', KEYS[1]) == 1 then return 0 end
if (tonumber(redis.call('GET', KEYS[2])) or 0) ~= tonumber(ARGV[1]) then return 0 end
for at = 3, #KEYS do redis.call('UNLINK', KEYS[at]) end
return 1`;

/** The operator's side of Redis's budgets. core/store/reserve.ts is a push's side. */
export class StoreKeeper {
  /** The last count. */
  usage: Usage | undefined;
  /** Whether Redis took the last write. */
  isWritable: boolean | undefined;
  readonly #store: Store;
  readonly #resources: Resources;
  readonly #settings: StoreSettings;
  readonly #inventory: Inventory;
  readonly #queue: Queue;
  /** The bytes that waiting pushes ask for, by request. */
  readonly #requests = new Map<string, number>();

  constructor(
    store: Store,
    resources: Resources,
    settings: StoreSettings,
    onError: (error: unknown) => void,
  ) {
    this.#store = store;
    this.#resources = resources;
    this.#settings = settings;
    this.#inventory = new Inventory(store);
    this.#queue = new Queue(
      () => this.tidy().then(() => COUNT_EVERY_MS),
      (_, error) => onError(error),
    );
  }

  /** Counts now, and from then on every minute. */
  wake(): void {
    this.#queue.reset("store");
  }

  requestRoom({ id, bytes }: RoomRequest): void {
    this.#requests.set(id, bytes);
    this.wake();
  }

  stop(): void {
    this.#queue.stop();
  }

  async tidy(): Promise<void> {
    const requests = new Map(this.#requests);
    this.#requests.clear();
    const { stock, limits } = await this.#makeRoom([...requests.values()]);
    const { stored, garbage, reserved, holders } = stock;
    const results = { limit: limits.results, ...(await readResultBytes(this.#store)) };
    const usage = { limit: limits.bundles, stored, garbage, reserved, holders, results };
    this.usage = usage;
    try {
      await this.#setLifetimes(stock.keys);
      await this.#publish(usage, [...requests.keys()]);
      this.isWritable = true;
    } catch (error) {
      this.isWritable = false;
      throw error;
    }
  }

  /** Drops garbage until the requests fit, and if that is too little, unused revisions. */
  async #makeRoom(requests: number[]) {
    let hasRetired = false;
    for (let tries = 1; ; tries++) {
      const stock = await this.#inventory.count(this.#resources.namedDigests());
      const memory = await readMemory(this.#store);
      const limits = limitsFor(this.#settings.memoryBytes, memory, stock.stored - stock.incoming);
      const wanted = requests
        .filter((bytes) => bytes <= limits.bundles)
        .reduce((sum, bytes) => sum + bytes, 0);
      const excess = stock.stored + wanted - limits.bundles;
      if (tries === TRIES) return { stock, limits };
      if (excess > stock.garbage && !hasRetired) {
        // First, while resources still name them, or their holds would keep those revisions.
        if (!(await this.#delete(stock.spentHolds, stock))) continue;
        await this.#resources.retireUnused();
        hasRetired = true;
        continue;
      }
      const doomed = await this.#chooseGarbage(stock, excess);
      await this.#delete([...stock.spentHolds, ...doomed], stock);
      if (doomed.length === 0) return { stock, limits };
    }
  }

  /** The oldest first. Indexes and manifests go last, since a purge finds a bundle's parts by them. */
  async #chooseGarbage({ keys }: Stock, bytesToFree: number): Promise<string[]> {
    if (bytesToFree <= 0) return [];
    const store = this.#store;
    const garbage = keys.filter(({ state }) => state === "garbage");
    const indexes = garbage
      .map(({ key }) => key)
      .filter((key) => key.startsWith(indexKey(store, "sha256:")));
    const manifests = indexes.length > 0 ? await fromStore(store.redis.mget(indexes)) : [];
    const last = new Set([...indexes, ...manifests.map((hash) => partKey(store, hash ?? ""))]);
    garbage.sort(
      (a, b) => Number(last.has(a.key)) - Number(last.has(b.key)) || a.secondsLeft - b.secondsLeft,
    );
    const doomed: string[] = [];
    let freed = 0;
    for (const { key, bytes } of garbage) {
      if (freed >= bytesToFree) break;
      doomed.push(key);
      freed += bytes;
    }
    return doomed;
  }

  /** Says whether it did. A Redis that refuses shows when the count is written. */
  async #delete(doomed: string[], { reserved }: Stock): Promise<boolean> {
    if (doomed.length === 0) return true;
    const { lock, reserved: counter } = budgetKeys(this.#store);
    const keys = [lock, counter, ...doomed];
    const reply = this.#store.redis.eval(DELETE_UNLESS_PUSHED, keys.length, [
      ...keys,
      `${reserved}`,
    ]);
    return (await reply.catch(() => 0)) === 1;
  }

  /** A push gives every key the full lifetime, so that nothing lapses while the operator is away. */
  async #setLifetimes(keys: StoredKey[]): Promise<void> {
    const { keepUnnamedSeconds } = this.#settings;
    const correct = async ({ key, state, secondsLeft }: StoredKey) => {
      const isNamed = state === "named";
      const isWrong = isNamed
        ? secondsLeft < KEY_LIFETIME_SECONDS - DAY_SECONDS
        : secondsLeft > keepUnnamedSeconds;
      const seconds = isNamed ? KEY_LIFETIME_SECONDS : keepUnnamedSeconds;
      if (isWrong) await fromStore(this.#store.redis.expire(key, seconds));
    };
    await pMap(keys, correct, { concurrency: 256 });
  }

  async #publish(usage: Usage, answered: string[]): Promise<void> {
    const { redis } = this.#store;
    const keys = budgetKeys(this.#store);
    await Promise.all([
      fromStore(redis.set(keys.usage, JSON.stringify(usage), "EX", KEY_LIFETIME_SECONDS)),
      limitResults(this.#store, usage.results.limit),
      ...answered.map((id) => fromStore(redis.set(keys.answer(id), "done", "EX", 60))),
    ]);
  }
}
