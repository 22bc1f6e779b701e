import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import * as z from "zod";
import { type EvalCaseRef, evalCaseSchema } from "../bundle/manifest.ts";
import { JobsClient } from "../jobs/client.ts";
import { HarnessConnection, type HarnessRequest } from "./connection.ts";
import type { LeafEnvelope } from "./envelope.ts";
import { type LeafFile, leafFileSchema } from "./files.ts";
import { asShortText } from "./labels.ts";
import {
  type CancelFilter,
  cancelledSchema,
  type LeafDetails,
  type LeafFilter,
  type LeafList,
  leafDetailsSchema,
  leafListSchema,
  type PoolLoad,
  poolLoadSchema,
} from "./listing.ts";
import { type PoolNeeds, type Probe, poolNeedsSchema } from "./pool-needs.ts";
import {
  eventSchema,
  hasEnded,
  type LeafEvent,
  type LeafResult,
  type LeafSummary,
  resultSchema,
} from "./result.ts";
import { type UsageQuery, type UsageReport, usageReportSchema } from "./usage-report.ts";

/** The connection finds out by itself when the other end is gone. */
const POLL_SECONDS = 300;
const PIN_SECONDS = 300;

/** The harness server's API. It outlasts a replica's death. Close it when done. */
export class HarnessClient {
  /** Detached workflow runs, and schedules. */
  readonly jobs: JobsClient;
  readonly #connection: HarnessConnection;
  /** Who the harness is told submits this client's leaves. */
  readonly user: Promise<string | undefined>;

  /** `dial` connects to the HTTP/2 port of any replica. `openHarness` supplies the arguments. */
  constructor(dial: () => Promise<Duplex>, token: string, user?: Promise<string | undefined>) {
    this.user = Promise.resolve(user);
    this.#connection = new HarnessConnection(dial, token);
    this.jobs = new JobsClient(this.#connection);
  }

  /** Queues a leaf, or gives the state of the same one. A refusal is thrown, and not recorded. */
  async submit(envelope: LeafEnvelope): Promise<LeafResult> {
    const body = { ...envelope, async: true };
    const query = { submittedBy: asShortText(await this.user) };
    const request = { method: "POST", path: "/runs", query, body } as const;
    return resultSchema.parse(await this.#connection.json(request));
  }

  status(sessionId: string): Promise<LeafResult> {
    return this.#result("GET", "/runs/status", { sessionId });
  }

  /** Gives the final result, whatever its status. `signal` ends the wait, not the leaf. */
  async wait(sessionId: string, signal?: AbortSignal): Promise<LeafResult> {
    for (;;) {
      const query = { sessionId, wait: POLL_SECONDS };
      const result = await this.#result("GET", "/runs/status", query, signal);
      if (hasEnded(result)) return result;
    }
  }

  /** The files that an ended leaf kept. Their paths come from a sandbox, so check them before use. */
  async outputs(sessionId: string): Promise<LeafFile[]> {
    const answer = await this.#get("/runs/outputs", { sessionId });
    return z.object({ files: z.array(leafFileSchema) }).parse(answer).files;
  }

  /** Asks a leaf to stop. One that is running ends as `aborted` a moment later. */
  cancel(sessionId: string, signal?: AbortSignal): Promise<LeafResult> {
    return this.#result("DELETE", "/runs", { sessionId }, signal);
  }

  /** Cancels the open leaves that match, and gives them. Those still `running` end a moment later. */
  async cancelAll(body: CancelFilter): Promise<Pick<LeafSummary, "sessionId" | "status">[]> {
    const answer = await this.#connection.json({ method: "POST", path: "/runs/cancel", body });
    return cancelledSchema.parse(answer).leaves;
  }

  /** The newest leaves first. */
  async list(filter: LeafFilter = {}): Promise<LeafSummary[]> {
    return (await this.search(filter)).leaves;
  }

  /** Like `list`, and also says whether leaves may be missing. */
  async search(filter: LeafFilter): Promise<LeafList> {
    return leafListSchema.parse(await this.#get("/runs", { ...filter }));
  }

  /** A leaf's summary and envelope. The summary is there for 90 days after the result. */
  async details(sessionId: string): Promise<LeafDetails> {
    return leafDetailsSchema.parse(await this.#get("/runs/details", { sessionId }));
  }

  /** How many leaves run and wait, for each pool that has any. */
  async queue(): Promise<PoolLoad[]> {
    return z.object({ pools: z.array(poolLoadSchema) }).parse(await this.#get("/queue")).pools;
  }

  async usage(query: UsageQuery): Promise<UsageReport> {
    return usageReportSchema.parse(await this.#get("/usage", query));
  }

  /** The transcript from its start, each event once, up to `ended`; or without `follow`, so far. */
  async *events(
    sessionId: string,
    { follow = true, signal }: { follow?: boolean; signal?: AbortSignal } = {},
  ): AsyncGenerator<LeafEvent> {
    let patience = this.#connection.patience(signal);
    const onAlive = () => {
      patience = this.#connection.patience(signal);
    };
    for (let after = 0; ; ) {
      try {
        const query = { sessionId, after, follow: String(follow) };
        for await (const event of this.#readEvents(query, onAlive, signal)) {
          after = event.id;
          yield event;
          if (event.type === "ended") return;
        }
        if (!follow) return;
        throw new Error("the transcript broke off");
      } catch (error) {
        await patience(error);
      }
    }
  }

  /**
   * Keeps a revision from retiring until the returned function is called, or this process dies.
   * Throws what a leaf's admission would.
   */
  async pin(configRef: string, pool?: string): Promise<() => Promise<void>> {
    const query = { configRef, pool, holder: randomUUID(), seconds: PIN_SECONDS };
    const renew = () => this.#connection.json({ method: "PUT", path: "/pins", query });
    await renew();
    // A pin that cannot be renewed or released lapses, and the next leaf's admission says why.
    const timer = setInterval(() => void renew().catch(() => {}), PIN_SECONDS * 200).unref();
    return async () => {
      clearInterval(timer);
      const signal = AbortSignal.timeout(5000);
      await this.#connection
        .json({ method: "DELETE", path: "/pins", query, signal })
        .catch(() => {});
    };
  }

  /** Gives the programs and variables that a pool lacks. */
  async probe(body: Probe): Promise<PoolNeeds> {
    const answer = await this.#connection.json({ method: "POST", path: "/probes", body });
    return poolNeedsSchema.parse(answer);
  }

  /** The eval cases of a revision. */
  async evalCases(configRef: string): Promise<EvalCaseRef[]> {
    const request = { method: "GET", path: "/cases", query: { configRef } } as const;
    return z.object({ cases: z.array(evalCaseSchema) }).parse(await this.#connection.json(request))
      .cases;
  }

  close(): void {
    this.#connection.close();
  }

  #get(path: string, query?: HarnessRequest["query"]): Promise<unknown> {
    return this.#connection.json({ method: "GET", path, query });
  }

  async #result(
    method: "GET" | "DELETE",
    path: string,
    query: Record<string, string | number>,
    signal?: AbortSignal,
  ): Promise<LeafResult> {
    return resultSchema.parse(await this.#connection.json({ method, path, query, signal }));
  }

  async *#readEvents(
    query: Record<string, string | number>,
    onAlive: () => void,
    signal?: AbortSignal,
  ) {
    const input = await this.#connection.open({
      method: "GET",
      path: "/runs/events",
      query,
      signal,
    });
    const lines = createInterface({ input }).on("error", () => {});
    input.on("close", () => lines.close());
    try {
      for await (const line of lines) {
        onAlive();
        // Blank lines keep the stream alive, and a newer harness may have more kinds of event.
        const event = line ? eventSchema.safeParse(JSON.parse(line)).data : undefined;
        if (event) yield event;
      }
    } finally {
      input.destroy();
    }
  }
}
