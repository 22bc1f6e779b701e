import { randomUUID } from "node:crypto";
import { once } from "node:events";
import * as z from "zod";
import { PromoteError } from "../core/error.ts";
import { readInstallation } from "../core/installation.ts";
import type { KubeApi } from "../core/kube/api.ts";
import type { ClusterOptions } from "../core/kube/config.ts";
import { connect } from "../core/kube/connect.ts";
import { envelopeSchema, type LeafEnvelope } from "../core/leaf/envelope.ts";
import { resolveBundle } from "../core/resource/reference.ts";
import type { Store } from "../core/store/keys.ts";
import { unpin } from "../core/store/pins.ts";
import { fromStore } from "../core/store/redis.ts";
import { openServiceStore } from "../core/store/service.ts";
import { Admission, PIN_MS, revokedError } from "./leaf/admit.ts";
import { ConfigResolver } from "./leaf/bundle-config.ts";
import { planLeaf } from "./leaf/plan.ts";
import { type Outcome, type RunOptions, runLeaf } from "./leaf/run.ts";
import { Pods } from "./pool/pods.ts";
import { SandboxPool } from "./pool/pool.ts";
import { Models } from "./runtimes/pi/models.ts";

const TIDY_MS = 7500;

export interface RunnerOptions extends ClusterOptions {
  /** As the chart's `model` values, with the key as `apiKey`. */
  model: Parameters<typeof Models.create>[0];
  redisPassword: string | undefined;
  /** For trouble in the background, such as a lost watch, which is retried. */
  onError?(error: unknown): void;
}

/** An envelope, in which `bundle` may stand for `configRef`: a name, a digest or its first digits. */
export type LeafRequest = Partial<Omit<LeafEnvelope, "async">> & { bundle?: string };

/** Runs leaves in this process, in the pods of an installation. It must be able to reach its Redis. */
export class LeafRunner {
  readonly #api: KubeApi;
  readonly #store: Store;
  readonly #models: Models;
  readonly #pods: Pods;
  readonly #pool: SandboxPool;
  readonly #configs: ConfigResolver;
  readonly #admission: Admission;
  readonly #running = new Map<AbortController, { digest?: string; done: Promise<unknown> }>();
  readonly #closed = new AbortController();

  private constructor(
    api: KubeApi,
    store: Store,
    models: Models,
    pods: Pods,
    onError?: RunnerOptions["onError"],
  ) {
    this.#api = api;
    this.#store = store;
    this.#models = models;
    this.#pods = pods;
    this.#pool = new SandboxPool(pods, store);
    this.#configs = new ConfigResolver(store);
    this.#admission = new Admission(api, store, { onError, onChange: () => this.#stopRevoked() });
  }

  static async open(options: RunnerOptions): Promise<LeafRunner> {
    const { onError = () => {} } = options;
    const api = connect(options);
    const installation = await readInstallation(api);
    const models = await Models.create(options.model);
    const store = openServiceStore(installation, options.redisPassword);
    const pods = new Pods(api, installation.poolLabel, onError);
    const runner = new LeafRunner(api, store, models, pods, onError);
    await runner.#start(onError).catch(async (error) => {
      await runner.close();
      throw error;
    });
    return runner;
  }

  /** Throws a PromoteError if the leaf cannot start. Once it has, the outcome says how it ended. */
  async run(
    request: LeafRequest,
    options: Omit<RunOptions, "sandbox" | "models"> = {},
  ): Promise<Outcome> {
    const envelope = await this.#envelopeFor(request);
    this.#closed.signal.throwIfAborted();
    const stop = new AbortController();
    const cancel = () => stop.abort(new PromoteError("cancelled", "The leaf was cancelled."));
    if (options.signal?.aborted) cancel();
    options.signal?.addEventListener("abort", cancel);
    const done = this.#run(envelope, { ...options, signal: stop.signal });
    this.#running.set(stop, { digest: envelope.configRef, done });
    return done.finally(() => {
      this.#running.delete(stop);
      options.signal?.removeEventListener("abort", cancel);
    });
  }

  /** Cancels the leaves that still run, and lets the process exit. */
  async close(): Promise<void> {
    this.#closed.abort(new PromoteError("cancelled", "The runner was closed."));
    for (const stop of this.#running.keys()) stop.abort(this.#closed.signal.reason);
    await Promise.allSettled([...this.#running.values()].map(({ done }) => done));
    this.#pods.close();
    this.#store.redis.disconnect();
  }

  async #start(onError: (error: unknown) => void): Promise<void> {
    const { signal } = this.#closed;
    // An error of ioredis's own holds the password.
    this.#store.redis.on("error", (error) => onError(new Error(error.message)));
    await fromStore(once(this.#store.redis, "ready"));
    await Promise.all([this.#admission.start(signal), this.#pods.watch.start(signal)]);
    const tidying = setInterval(() => this.#pool.tidy().catch(onError), TIDY_MS);
    signal.addEventListener("abort", () => clearInterval(tidying));
  }

  async #envelopeFor({ bundle, ...fields }: LeafRequest): Promise<LeafEnvelope> {
    const named = bundle === undefined ? {} : { configRef: await resolveBundle(this.#api, bundle) };
    const given = { sessionId: randomUUID(), kind: "prompt", ...fields, ...named };
    const { data, error } = envelopeSchema.safeParse(given);
    if (data) return data;
    throw new PromoteError("usage", z.prettifyError(error));
  }

  async #run(
    envelope: LeafEnvelope,
    options: Omit<RunOptions, "sandbox" | "models"> & { signal: AbortSignal },
  ): Promise<Outcome> {
    const { configRef, pool } = envelope;
    const models = this.#models;
    const holder = randomUUID();
    const revision = configRef
      ? await this.#admission.admit({ configRef, pool, holder, ttlMs: PIN_MS })
      : undefined;
    // What a failed clean-up leaves lapses by itself, and is not worth the outcome.
    const cleanUp = (step: Promise<unknown>) => step.catch(() => {});
    try {
      const config = revision && (await this.#configs.resolve(revision));
      const plan = await planLeaf(envelope, config, models);
      const where = { pool: revision?.pool ?? pool ?? "default", revision };
      const sandbox = await this.#pool.lease({ ...where, signal: options.signal });
      const signal = AbortSignal.any([options.signal, sandbox.signal]);
      const outcome = await runLeaf(plan, { ...options, sandbox, models, signal });
      await cleanUp(sandbox.release());
      return outcome;
    } finally {
      if (revision) await cleanUp(unpin(this.#store, revision, holder));
    }
  }

  #stopRevoked(): void {
    const revoked = this.#admission.revoked();
    for (const [stop, { digest = "" }] of this.#running) {
      if (revoked.has(digest)) stop.abort(revokedError(digest));
    }
  }
}
