import { Queue, Worker } from "bullmq";
import type { Redis } from "ioredis";
import { digestOf, hexOf } from "../../core/digest.ts";
import type { Store } from "../../core/store/keys.ts";
import { fromStore } from "../../core/store/redis.ts";
import type { HarnessSettings } from "./settings.ts";

interface Job {
  sessionId: string;
}

/**
 * A BullMQ queue for each pool, so that a full pool holds up no other. A job only says whose turn
 * it is: it may come twice, and the leaf's hold decides what happens then.
 */
export class LeafQueue {
  readonly #store: Store;
  readonly #settings: HarnessSettings;
  readonly #onError: (error: unknown) => void;
  readonly #queues = new Map<string, Queue<Job>>();
  readonly #workers = new Map<string, Worker<Job>>();
  /** Workers need a connection whose commands wait out an outage. */
  readonly #patient: Redis;
  #process?: (sessionId: string) => Promise<void>;

  constructor(store: Store, settings: HarnessSettings, onError: (error: unknown) => void) {
    this.#store = store;
    this.#settings = settings;
    this.#onError = onError;
    this.#patient = store.redis
      .duplicate({
        maxRetriesPerRequest: null,
        enableOfflineQueue: true,
        commandTimeout: undefined,
      })
      .on("error", () => {});
  }

  /** Does nothing for a leaf that is in the queue already. `first` puts them at its head. */
  async add(pool: string, sessionIds: string[], { first = false } = {}): Promise<void> {
    const jobs = sessionIds.map((sessionId) => ({
      name: "leaf",
      data: { sessionId },
      // BullMQ refuses an id that has a colon or is a number.
      opts: {
        jobId: `leaf-${hexOf(digestOf(sessionId))}`,
        lifo: first,
        removeOnComplete: true,
        removeOnFail: true,
      },
    }));
    this.serve(pool);
    await fromStore(this.#queue(pool).addBulk(jobs));
  }

  start(process: (sessionId: string) => Promise<void>): void {
    this.#process = process;
  }

  /** Makes this replica take the pool's jobs, between `start` and `drain`. */
  serve(pool: string): void {
    const process = this.#process;
    if (!process || this.#workers.has(pool)) return;
    const { concurrency, leaseSeconds } = this.#settings;
    const worker = new Worker<Job>(pool, (job) => process(job.data.sessionId), {
      connection: this.#patient,
      prefix: this.#prefix,
      concurrency,
      lockDuration: leaseSeconds * 1000,
      stalledInterval: leaseSeconds * 250,
      maxStalledCount: 100,
    });
    this.#workers.set(
      pool,
      worker.on("error", this.#onError).on("failed", (_job, error) => this.#onError(error)),
    );
  }

  /** Takes no more jobs, and resolves when those in progress are done. */
  async drain(): Promise<void> {
    this.#process = undefined;
    await Promise.all([...this.#workers.values()].map((worker) => worker.close()));
    this.#patient.disconnect();
  }

  get #prefix(): string {
    return `${this.#store.prefix}:queue:v1`;
  }

  #queue(pool: string): Queue<Job> {
    const queue =
      this.#queues.get(pool) ??
      new Queue<Job>(pool, {
        connection: this.#store.redis,
        prefix: this.#prefix,
        streams: { events: { maxLen: 100 } },
      }).on("error", this.#onError);
    this.#queues.set(pool, queue);
    return queue;
  }
}
