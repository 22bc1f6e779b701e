import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import type { AddressInfo, Server } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, PromoteError } from "../../core/error.ts";
import { SESSION_OPTIONS, widenWindow } from "../../core/leaf/flow-control.ts";
import { OUTAGE_MS } from "../../core/outage.ts";
import { demandChannel, readDemand } from "../../core/store/demand.ts";
import type { Lease } from "../pool/lease.ts";
import { Attempt } from "./attempt.ts";
import { requestHandler } from "./http.ts";
import { jobRoutes } from "./jobs/routes.ts";
import { RunRecords } from "./jobs/run-records.ts";
import type { JobServices } from "./jobs/runs.ts";
import { Supervisor } from "./jobs/supervisor.ts";
import { ledgerDays } from "./ledger/entry.ts";
import { Ledger } from "./ledger/ledger.ts";
import { Dispatcher } from "./line/dispatcher.ts";
import { Holds } from "./line/holds.ts";
import { Line, type Taken } from "./line/line.ts";
import { createMetrics, type Metrics } from "./metrics.ts";
import { Records } from "./records.ts";
import type { Route } from "./request.ts";
import { routes } from "./routes.ts";
import type { Services } from "./services.ts";
import { stopRevoked } from "./stop-leaf.ts";
import { Outbox } from "./webhook/outbox.ts";
import { sendWebhooks } from "./webhook/send.ts";

const FLUSH_MS = 200;
const SHUT_DOWN = "The harness that ran the leaf was shut down.";

export type HarnessParts = Omit<
  Services,
  "metrics" | "records" | "ledger" | "outbox" | "holds" | "changes" | "line"
> & {
  /** Without it, the replica offers no detached runs and no schedules. */
  jobs?: Pick<JobServices, "api" | "runSettings">;
};

/** One replica: the API, and for each pool a dispatcher that runs leaves from its line. */
export class Harness {
  readonly #services: Services;
  readonly #dispatchers = new Map<string, Dispatcher>();
  readonly #attempts = new Map<Attempt, Promise<void>>();
  readonly #servers: Server[] = [];
  readonly #closed = new AbortController();
  readonly #subscriber: Services["store"]["redis"];
  readonly #jobs?: JobServices;
  #draining = false;
  /** The time for draining is up. */
  #isOverdue = false;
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
      line: new Line(store, settings.leaseSeconds * 1000),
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
    const { store, records, changes, sandboxes, webhook } = this.#services;
    this.#subscriber.on("error", () => {});
    const listeners: Record<string, (name: string) => void> = {
      [records.channel]: (sessionId) => changes.emit(`leaf:${sessionId}`),
      [records.stoppingChannel]: (sessionId) => changes.emit(`stopping:${sessionId}`),
      [demandChannel(store)]: (pool) => this.#dispatcherOf(pool)?.noteArrival(),
    };
    this.#subscriber.on("message", (channel, name) => listeners[channel]?.(name));
    // Any leaf may have changed while the connection was down.
    this.#subscriber.on("ready", () => {
      for (const name of changes.eventNames()) changes.emit(name);
    });
    await this.#subscriber.subscribe(...Object.keys(listeners));
    sandboxes.changes.on("room", (pool) => this.#dispatcherOf(pool)?.wake());
    sandboxes.changes.on("unusable", (message) => this.#warn(message));
    void this.#repeat(10, () => this.#tendLines());
    void this.#repeat(5, () => this.#tick());
    void this.#repeat(2, () => this.#keepHouse());
    if (webhook) void sendWebhooks(this.#services, webhook, this.#closed.signal);

    // Kubernetes takes a pod that is being deleted out of the Service, unless it is the last.
    const isReady = () => store.redis.status === "ready";
    const closed = this.#closed.signal;
    const handler = requestHandler(this.#services, {
      routes: { ...routes, ...this.#startJobs() },
      token: options.token,
      isReady,
      closed,
    });
    const multiplexed = http2
      .createServer(SESSION_OPTIONS)
      .on("session", widenWindow)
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
   * Takes no more leaves, and lets the running ones finish. The API serves
   * until then, for the case that no other replica does.
   */
  async stop(): Promise<void> {
    const { settings } = this.#services;
    this.#draining = true;
    const drained = [...this.#dispatchers.values()].map((dispatcher) => dispatcher.drain());
    const deadline = setTimeout(() => {
      this.#isOverdue = true;
      for (const attempt of this.#attempts.keys()) attempt.interrupt(SHUT_DOWN);
    }, settings.drainSeconds * 1000);
    const done = Promise.allSettled([...drained, ...this.#attempts.values()]);
    await Promise.race([done, this.#storeIsGone()]);
    clearTimeout(deadline);
    await this.#services.spending?.close();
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

  /** Starts one if there is none, unless the replica is draining. */
  #dispatcherOf(pool: string): Dispatcher | undefined {
    if (!this.#draining && !this.#dispatchers.has(pool)) {
      const run = (leaf: Taken, place: Lease | Error) => this.#attempt(leaf, place);
      this.#dispatchers.set(pool, new Dispatcher(this.#services, pool, run));
    }
    return this.#dispatchers.get(pool);
  }

  async #attempt(leaf: Taken, place?: Lease | Error): Promise<void> {
    const attempt = new Attempt(this.#services, leaf, place);
    if (this.#isOverdue) attempt.interrupt(SHUT_DOWN);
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
    await Promise.all([records.prune(), ledger.open(), this.#showSpending()]);
  }

  async #showSpending(): Promise<void> {
    const { spending, metrics } = this.#services;
    if (!spending) return;
    metrics.dailyLimit.set(spending.dailyLimit);
    metrics.spentToday.set(await spending.spentToday());
  }

  /** Finds the lines that no message has told of, and the leaves whose owner has died. */
  async #tendLines(): Promise<void> {
    const { store, line, holds, metrics } = this.#services;
    await line.reconcile();
    const demand = await readDemand(store);
    metrics.open.reset();
    for (const [pool, { running, waiting }] of demand) {
      metrics.open.set({ pool }, running + waiting);
      this.#dispatcherOf(pool)?.wake();
    }
    // A clean-up can take long, as in a pod whose node has died.
    for (const id of await holds.orphans()) this.#adopt(id).catch((error) => this.#warn(error));
  }

  async #adopt(sessionId: string): Promise<void> {
    const owner = randomUUID();
    if (this.#draining || !(await this.#services.holds.take(sessionId, owner))) return;
    await this.#attempt({ sessionId, owner, at: Date.now() });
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
