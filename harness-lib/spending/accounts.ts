import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { KEY_LIFETIME_SECONDS, type Store } from "../../core/store/keys.ts";
import { fromStore } from "../../core/store/redis.ts";

const RETRY_MS = 500;
/** After this long without a charge, a share that Redis has is dropped from memory. */
const IDLE_MS = 3_600_000;

const SAVE = `
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[3])`;

/** What this process has charged to one account. */
interface Share {
  field: string;
  usd: number;
  chargedAt: number;
  /** Until Redis has `usd`. */
  saving?: Promise<void>;
}

/**
 * Sums of dollars that all replicas add to. An account is a hash in which each process keeps its own
 * running total, so a write that is sent twice counts once, and one that is lost is made good by the next.
 */
export class Accounts {
  readonly #store: Store;
  readonly #shares = new Map<string, Share>();
  readonly #closed = new AbortController();

  constructor(store: Store) {
    this.#store = store;
  }

  /** It counts in this process at once, and in the others as soon as Redis has it. */
  add(account: string, usd: number): void {
    const share = this.#shares.get(account) ?? this.#newShare(account);
    share.usd += usd;
    share.chargedAt = Date.now();
    share.saving ??= this.#save(account, share);
  }

  /** Throws if Redis is away, or does not take this process's charges. */
  async total(account: string): Promise<number> {
    const share = this.#shares.get(account);
    const [stored] = await Promise.all([
      fromStore(this.#store.redis.hgetall(this.#key(account))),
      share?.saving && this.#write(account, share),
    ]);
    const own = this.#shares.get(account);
    const totals = Object.values({ ...stored, ...(own && { [own.field]: own.usd }) });
    return totals.reduce((sum: number, usd) => sum + Number(usd), 0);
  }

  /** Waits for Redis to have every charge, for this long at most. */
  async close(forMs: number): Promise<void> {
    const saved = Promise.all([...this.#shares.values()].map(({ saving }) => saving));
    const { signal } = this.#closed;
    await Promise.race([saved, sleep(forMs, undefined, { signal }).catch(() => {})]);
    this.#closed.abort();
  }

  #newShare(account: string): Share {
    for (const [name, { chargedAt, saving }] of this.#shares) {
      // They are in the order of their making, so the walk is short.
      if (saving || Date.now() - chargedAt < IDLE_MS) break;
      this.#shares.delete(name);
    }
    const share = { field: randomUUID(), usd: 0, chargedAt: 0 };
    this.#shares.set(account, share);
    return share;
  }

  async #save(account: string, share: Share): Promise<void> {
    let saved: number | undefined;
    do {
      saved = await this.#write(account, share).catch(() =>
        sleep(RETRY_MS, undefined, { ref: false }),
      );
    } while (saved !== share.usd && !this.#closed.signal.aborted);
    share.saving = undefined;
  }

  /** Gives the total that Redis now has. */
  async #write(account: string, { field, usd }: Share): Promise<number> {
    const key = this.#key(account);
    await fromStore(this.#store.redis.eval(SAVE, 1, key, field, usd, KEY_LIFETIME_SECONDS));
    return usd;
  }

  #key(account: string): string {
    return `${this.#store.prefix}:spending:v1:${account}`;
  }
}
