import { EventEmitter, once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import type { AddressInfo, Server } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../core/error.ts";
import { Attempt } from "./attempt.ts";
import { requestHandler } from "./http.ts";
import { createMetrics } from "./metrics.ts";
import { LeafQueue } from "./queue.ts";
import { Records } from "./records.ts";
import type { Services } from "./services.ts";
import { stopRevoked } from "./stop-leaf.ts";

export type HarnessParts = Omit<Services, "metrics" | "records" | "changes" | "queue">;

/** One replica: the API, and a worker that runs leaves from the queues. */
export class Harness {
  readonly #services: Services & { queue: LeafQueue };
  readonly #attempts = new Map<Attempt, Promise<void>>();
  readonly #servers: Server[] = [];
  readonly #stopping = new AbortController();
  readonly #subscriber: Services["store"]["redis"];

  constructor(parts: HarnessParts) {
    const { store, settings } = parts;
    this.#services = {
      ...parts,
      metrics: createMetrics(),
      records: new Records(store, settings.keepResultsSeconds),
      changes: new EventEmitter().setMaxListeners(0),
      queue: new LeafQueue(store, settings, (error) => this.#warn(error)),
    };
    this.#subscriber = store.redis.duplicate({
      enableOfflineQueue: true,
      maxRetriesPerRequest: null,
      commandTimeout: undefined,
    });
  }

  /** Gives the ports, which is how to learn them after asking for port 0. */
  async start(options: { token: string; port: number; http2Port: number; host?: string }) {
    const { store, records, changes, queue } = this.#services;
    this.#subscriber.on("error", () => {}).on("message", (_, id) => changes.emit(`leaf:${id}`));
    await this.#subscriber.subscribe(records.channel);
    queue.start((sessionId) => this.#attempt(sessionId));
    void this.#keepHouse();

    const isReady = () => store.redis.status === "ready" && !this.#stopping.signal.aborted;
    const handler = requestHandler(this.#services, { token: options.token, isReady });
    const multiplexed = http2
      .createServer({ maxSessionMemory: 256 })
      .on("request", handler as () => void);
    return {
      port: await this.#listen(http.createServer(handler), options.port, options.host),
      http2Port: await this.#listen(multiplexed, options.http2Port, options.host),
    };
  }

  /** Call it when a PromotedBundle changes. */
  enforceRevocations(): void {
    stopRevoked(this.#services).catch((error) => this.#warn(error));
  }

  /** Hands back the leaves that wait for a pod, and gives the running ones time to finish. */
  async stop(): Promise<void> {
    const { queue, settings } = this.#services;
    const message = "The harness that ran the leaf was shut down.";
    this.#stopping.abort();
    const drained = queue.drain();
    for (const attempt of this.#attempts.keys()) if (!attempt.running) attempt.interrupt(message);
    const deadline = setTimeout(() => {
      for (const attempt of this.#attempts.keys()) attempt.interrupt(message);
    }, settings.drainSeconds * 1000);
    await Promise.allSettled(this.#attempts.values());
    clearTimeout(deadline);
    // BullMQ waits for ever for a Redis that is gone.
    await Promise.race([drained, sleep(2000, undefined, { ref: false })]);
    await this.#requeue().catch((error) => this.#warn(error));
    for (const server of this.#servers) server.close();
    this.#subscriber.disconnect();
  }

  async #attempt(sessionId: string): Promise<void> {
    if (this.#stopping.signal.aborted) return;
    const attempt = new Attempt(this.#services, sessionId);
    const done = attempt.run().finally(() => this.#attempts.delete(attempt));
    this.#attempts.set(attempt, done);
    await done;
  }

  async #keepHouse(): Promise<void> {
    const { records, settings } = this.#services;
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      this.enforceRevocations();
      await Promise.all([this.#requeue(), records.prune()]).catch((error) => this.#warn(error));
      await sleep(settings.leaseSeconds * 500, undefined, { signal }).catch(() => {});
    }
  }

  /** An open leaf can lack a job, after a crash between the two writes or an attempt that gave up. */
  async #requeue(): Promise<void> {
    const { records, queue, metrics, pods } = this.#services;
    for (const pool of pods.pools()) queue.serve(pool);
    const byPool = Map.groupBy(await records.open(), ([, { pool }]) => pool);
    metrics.open.reset();
    for (const [pool, leaves] of byPool) {
      metrics.open.set({ pool }, leaves.length);
      await queue.add(
        pool,
        leaves.map(([sessionId]) => sessionId),
      );
    }
  }

  async #listen(server: Server, port: number, host?: string): Promise<number> {
    this.#servers.push(server);
    await once(server.listen(port, host), "listening");
    return (server.address() as AddressInfo).port;
  }

  #warn(error: unknown): void {
    this.#services.log.warn(messageOf(error));
  }
}
