import { EventEmitter, once, setMaxListeners } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import type { AddressInfo, Server } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, PromoteError } from "../../core/error.ts";
import { OUTAGE_MS } from "../../core/outage.ts";
import { Attempt } from "./attempt.ts";
import { Holds } from "./holds.ts";
import { requestHandler } from "./http.ts";
import { jobRoutes } from "./jobs/routes.ts";
import { RunRecords } from "./jobs/run-records.ts";
import type { JobServices } from "./jobs/runs.ts";
import { Supervisor } from "./jobs/supervisor.ts";
import { ledgerDays } from "./ledger/entry.ts";
import { Ledger } from "./ledger/ledger.ts";
import { createMetrics, type Metrics } from "./metrics.ts";
import { LeafQueue } from "./queue.ts";
import { Records } from "./records.ts";
import type { Route } from "./request.ts";
import { routes } from "./routes.ts";
import type { Services } from "./services.ts";
import { stopRevoked } from "./stop-leaf.ts";
import { Outbox } from "./webhook/outbox.ts";
import { sendWebhooks } from "./webhook/send.ts";

const FLUSH_MS = 200;

export type HarnessParts = Omit<
  Services,
  "metrics" | "records" | "ledger" | "outbox" | "holds" | "changes" | "queue"
> & {
  /** Without it, the replica offers no detached runs and no schedules. */
  jobs?: Pick<JobServices, "api" | "runSettings">;
};

/** One replica: the API, and a worker that runs leaves from the queues. */
export class Harness {
  readonly #services: Services & { queue: LeafQueue };
  readonly #attempts = new Map<Attempt, Promise<void>>();
  readonly #servers: Server[] = [];
  readonly #closed = new AbortController();
  readonly #subscriber: Services["store"]["redis"];
  readonly #jobs?: JobServices;
  #draining = false;
  #storeSeenAt = Date.now();

  constructor(parts: HarnessParts) {
    const { store, settings, webhook } = parts;
    const announce = webhook?.events.includes("leaf.ended");
    this.#services = {
      ...parts,
      metrics: createMetrics(),
      records: new Records(store, settings.keepResultsSeconds, { announce }),
      ledger: new Ledger(store, ledgerDays(settings.keepResultsSeconds)),
      outbox: new Outbox(store),
      holds: new Holds(store, settings.leaseSeconds * 1000),
      changes: new EventEmitter().setMaxListeners(0),
      queue: new LeafQueue(store, settings, (error) => this.#warn(error)),
    };
    this.#jobs = parts.jobs && { ...this.#services, ...parts.jobs, runs: new RunRecords(store) };
    this.#subscriber = store.redis.duplicate({
      enableOfflineQueue: true,
      maxRetriesPerRequest: null,
      commandTimeout: undefined,
    });
  }

  /** Gives the ports, which is how to learn them after asking for port 0. */
  async start(options: { token: string; port: number; http2Port: number; host?: string }) {
    const { store, records, changes, queue, webhook } = this.#services;
    this.#subscriber.on("error", () => {}).on("message", (_, id) => changes.emit(`leaf:${id}`));
    await this.#subscriber.subscribe(records.channel);
    queue.start((sessionId) => this.#attempt(sessionId));
    void this.#repeat(5, () => this.#tick());
    void this.#repeat(2, () => this.#keepHouse());
    if (webhook) void sendWebhooks(this.#services, webhook, this.#closed.signal);

    // Kubernetes takes a pod that is being deleted out of the Service, unless it is the last.
    const isReady = () => store.redis.status === "ready";
    const closed = this.#closed.signal;
    setMaxListeners(0, closed);
    const handler = requestHandler(this.#services, {
      routes: { ...routes, ...this.#startJobs() },
      token: options.token,
      isReady,
      closed,
    });
    const multiplexed = http2
      .createServer({ maxSessionMemory: 256 })
      .on("request", handler as () => void);
    return {
      port: await this.#listen(http.createServer(handler), options.port, options.host),
      http2Port: await this.#listen(multiplexed, options.http2Port, options.host),
    };
  }

  get metrics(): Metrics {
    return this.#services.metrics;
  }

  /** Call it when a PromotedBundle changes. */
  enforceRevocations(): void {
    stopRevoked(this.#services).catch((error) => this.#warn(error));
  }

  /**
   * Hands back the leaves that wait for a pod, and lets the running ones finish. The API serves
   * until then, for the case that no other replica does.
   */
  async stop(): Promise<void> {
    const { queue, settings } = this.#services;
    const message = "The harness that ran the leaf was shut down.";
    this.#draining = true;
    const drained = queue.drain();
    for (const attempt of this.#attempts.keys()) attempt.interruptIfWaiting(message);
    const deadline = setTimeout(() => {
      for (const attempt of this.#attempts.keys()) attempt.interrupt(message);
    }, settings.drainSeconds * 1000);
    await Promise.race([Promise.allSettled(this.#attempts.values()), this.#storeIsGone()]);
    clearTimeout(deadline);
    // BullMQ waits for ever for a Redis that is gone.
    await Promise.race([drained, sleep(2000, undefined, { ref: false })]);
    await this.#services.spending?.close();
    await this.#requeue().catch((error) => this.#warn(error));
    await this.#closeServers();
    this.#subscriber.disconnect();
  }

  /** Resolves when Redis has been away for good, as after an uninstall, so no result can be stored. */
  async #storeIsGone(): Promise<void> {
    const { signal } = this.#closed;
    // The leaves stop by themselves after OUTAGE_MS, and need a moment to leave their pods.
    while (!signal.aborted && Date.now() - this.#storeSeenAt < OUTAGE_MS + 15_000) {
      await sleep(1000, undefined, { signal }).catch(() => {});
    }
  }

  /** Callers get the results that have just been stored, and the rest are told to ask again. */
  async #closeServers(): Promise<void> {
    for (const server of this.#servers) server.close();
    await sleep(FLUSH_MS);
    this.#closed.abort(
      new PromoteError("harness_unreachable", "This replica has shut down.", {
        hint: "Send the same request again. The leaf goes on, and another replica answers.",
      }),
    );
    await sleep(FLUSH_MS);
  }

  /** Gives the routes for detached runs and schedules. */
  #startJobs(): Record<string, Route> {
    if (!this.#jobs) return {};
    const supervisor = new Supervisor(this.#jobs);
    // A replica may drain for a day, and must not give schedules the old chart's pod all that time.
    void this.#repeat(3, () => supervisor.keepHouse({ isCurrent: !this.#draining }));
    return jobRoutes(this.#jobs, supervisor);
  }

  async #attempt(sessionId: string): Promise<void> {
    if (this.#draining) return;
    const attempt = new Attempt(this.#services, sessionId);
    const done = attempt.run().finally(() => this.#attempts.delete(attempt));
    this.#attempts.set(attempt, done);
    await done;
  }

  /** Takes a step now, and then so many times in each `leaseSeconds`, until the replica has closed. */
  async #repeat(times: number, step: () => Promise<unknown>): Promise<void> {
    const { signal } = this.#closed;
    const pauseMs = (this.#services.settings.leaseSeconds * 1000) / times;
    while (!signal.aborted) {
      await step().catch((error) => this.#warn(error));
      await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
  }

  async #tick(): Promise<void> {
    await this.#services.holds.clock.tick();
    this.#storeSeenAt = Date.now();
  }

  async #keepHouse(): Promise<void> {
    this.enforceRevocations();
    const { records, ledger } = this.#services;
    await Promise.all([this.#requeue(), records.prune(), ledger.open(), this.#showSpending()]);
  }

  async #showSpending(): Promise<void> {
    const { spending, metrics } = this.#services;
    if (!spending) return;
    metrics.dailyLimit.set(spending.dailyLimit);
    metrics.spentToday.set(await spending.spentToday());
  }

  /**
   * An open leaf can lack a job: after a crash between the two writes, an attempt that gave up, or a
   * job that came while the leaf's owner still seemed alive.
   */
  async #requeue(): Promise<void> {
    const { records, holds, queue, metrics, pods } = this.#services;
    for (const pool of pods.pools()) queue.serve(pool);
    const [open, ownerIsAlive] = await Promise.all([records.open(), holds.list()]);
    metrics.open.reset();
    for (const [pool, leaves] of Map.groupBy(open, ([, { pool }]) => pool)) {
      metrics.open.set({ pool }, leaves.length);
      const ids = leaves.map(([sessionId]) => sessionId);
      // These have had their turn in the queue already.
      const orphans = ids.filter((id) => ownerIsAlive.get(id) === false);
      await queue.add(pool, orphans, { first: true });
      await queue.add(
        pool,
        ids.filter((id) => !ownerIsAlive.has(id)),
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
