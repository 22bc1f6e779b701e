import { LRUCache } from "lru-cache";
import pMap from "p-map";
import { digestSchema, shortDigest } from "../../core/digest.ts";
import { hasKind } from "../../core/error.ts";
import {
  budgetKeys,
  holdKey,
  indexKey,
  partKey,
  type Store,
  scanKeys,
} from "../../core/store/keys.ts";
import { pinnedDigests } from "../../core/store/pins.ts";
import { readManifest } from "../../core/store/read.ts";
import { fromStore } from "../../core/store/redis.ts";
import { holdSchema, KEY_OVERHEAD_BYTES, parseStored, type Usage } from "../../core/store/usage.ts";

/** The digests that each resource asks for or keeps in its history, by its name. */
export type NamedDigests = Map<string, Set<string>>;

export interface StoredKey {
  key: string;
  bytes: number;
  secondsLeft: number;
  /**
   * `named`: a resource or a leaf needs it. `held`: it belongs to a push whose resource has yet to
   * come. `garbage`: nothing needs it.
   */
  state: "named" | "held" | "garbage";
}

export interface Stock extends Pick<Usage, "stored" | "garbage" | "reserved" | "holders"> {
  keys: StoredKey[];
  /** The bytes in `stored` that pushes have reserved and not yet sent. */
  incoming: number;
  /** The holds whose resource has come. */
  spentHolds: string[];
}

const COMMANDS_AT_ONCE = 256;
const HOLDERS_LISTED = 8;

/** Counts the bundles' keys, whoever wrote them, and finds out what each is needed for. */
export class Inventory {
  readonly #store: Store;
  /** The keys of the parts that a manifest names, by its hash. */
  readonly #partKeys = new LRUCache<string, string[]>({
    maxSize: 100_000,
    sizeCalculation: (keys) => keys.length + 1,
  });

  constructor(store: Store) {
    this.#store = store;
  }

  async count(named: NamedDigests): Promise<Stock> {
    const store = this.#store;
    // First, so that a push is either in this counter and has its hold by now, or counts on top.
    const reserved = Number(await fromStore(store.redis.get(budgetKeys(store).reserved))) || 0;
    const found = await scanKeys(store, `${store.prefix}:bundle:v1:*:${"[0-9a-f]".repeat(64)}`);
    const namedDigests = new Set([...named.values()].flatMap((digests) => [...digests]));
    const holds = await this.#readHolds(found);
    const spent = holds.filter(
      ({ digest, incoming }) => namedDigests.has(digest) && Object.keys(incoming).length === 0,
    );

    const needs = await this.#needsOf(named, namedDigests);
    const waits = new Map<string, Set<string>>();
    const promised = new Map<string, number>();
    for (const { key, digest, manifestDigest, incoming } of holds) {
      if (spent.some((hold) => hold.key === key)) continue;
      const keys = [key, indexKey(store, digest), ...(await this.#keysUnder(manifestDigest))];
      waits.set(`${shortDigest(digest)}, which was pushed and has no resource yet`, new Set(keys));
      for (const [hash, bytes] of Object.entries(incoming))
        promised.set(partKey(store, hash), bytes + KEY_OVERHEAD_BYTES);
    }

    const [needed, held] = [union(needs.values()), union(waits.values())];
    // The scan may have missed a part that came while it ran.
    const keys = await this.#measure(union([found, needed, held]), (key) => {
      if (needed.has(key)) return "named";
      return held.has(key) ? "held" : "garbage";
    });
    for (const { key } of keys) promised.delete(key);
    const sizes = new Map([...promised, ...keys.map(({ key, bytes }) => [key, bytes] as const)]);
    const bytesOf = (some: Iterable<string>) =>
      [...some].reduce((sum, key) => sum + (sizes.get(key) ?? 0), 0);
    return {
      keys,
      reserved,
      stored: bytesOf(sizes.keys()),
      incoming: bytesOf(promised.keys()),
      garbage: bytesOf(keys.filter(({ state }) => state === "garbage").map(({ key }) => key)),
      holders: [...needs, ...waits]
        .map(([name, keys]) => ({ name, bytes: bytesOf(keys) }))
        .sort((a, b) => b.bytes - a.bytes)
        .slice(0, HOLDERS_LISTED),
      spentHolds: spent.map(({ key }) => key),
    };
  }

  /** The keys that resources and leaves need, under a description of each. */
  async #needsOf(named: NamedDigests, namedDigests: Set<string>) {
    const needs = new Map<string, Set<string>>();
    const add = async (name: string, digests: Iterable<string>) => {
      const lists = await pMap(digests, (digest) => this.#keysOf(digest), { concurrency: 16 });
      needs.set(name, union(lists));
    };
    for (const [name, digests] of named) {
      await add(
        `${name}, in ${digests.size} ${digests.size === 1 ? "revision" : "revisions"}`,
        digests,
      );
    }
    // A leaf in the queue still has to read its bundle, though the resource may be gone.
    for (const digest of await pinnedDigests(this.#store)) {
      if (!namedDigests.has(digest))
        await add(`${shortDigest(digest)}, which leaves use`, [digest]);
    }
    return needs;
  }

  async #readHolds(found: string[]) {
    const prefix = holdKey(this.#store, "sha256:");
    const read = async (key: string) => {
      const hold = parseStored(holdSchema, await fromStore(this.#store.redis.get(key)));
      return hold ? [{ ...hold, key, digest: `sha256:${key.slice(prefix.length)}` }] : [];
    };
    const keys = found.filter((key) => key.startsWith(prefix));
    return (await pMap(keys, read, { concurrency: COMMANDS_AT_ONCE })).flat();
  }

  async #keysOf(digest: string): Promise<string[]> {
    const index = indexKey(this.#store, digest);
    const { data } = digestSchema.safeParse(await fromStore(this.#store.redis.get(index)));
    return data ? [index, ...(await this.#keysUnder(data))] : [];
  }

  async #keysUnder(manifestDigest: string): Promise<string[]> {
    const store = this.#store;
    const own = partKey(store, manifestDigest);
    const known = this.#partKeys.get(manifestDigest);
    if (known) return known;
    try {
      const { parts } = await readManifest(store, manifestDigest);
      const keys = [own, ...parts.map(({ hash }) => partKey(store, hash))];
      this.#partKeys.set(manifestDigest, keys);
      return keys;
    } catch (error) {
      if (!hasKind(error, "blob_lost", "blob_unusable")) throw error;
      return [own];
    }
  }

  /** Leaves out the keys that do not exist. */
  async #measure(keys: Iterable<string>, stateOf: (key: string) => StoredKey["state"]) {
    const { redis } = this.#store;
    const measure = async (key: string): Promise<StoredKey[]> => {
      const [ttl, length] = await fromStore(Promise.all([redis.ttl(key), redis.strlen(key)]));
      if (ttl === -2) return [];
      const secondsLeft = ttl === -1 ? Number.POSITIVE_INFINITY : ttl;
      return [{ key, bytes: length + KEY_OVERHEAD_BYTES, secondsLeft, state: stateOf(key) }];
    };
    return (await pMap(keys, measure, { concurrency: COMMANDS_AT_ONCE })).flat();
  }
}

function union(lists: Iterable<Iterable<string>>): Set<string> {
  return new Set([...lists].flatMap((list) => [...list]));
}
