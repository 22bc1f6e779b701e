import { randomUUID } from "node:crypto";
import { once } from "node:events";
import * as z from "zod";
import { runtimeOf } from "../core/bundle/manifest.ts";
import { PromoteError } from "../core/error.ts";
import { readInstallation } from "../core/installation.ts";
import type { KubeApi } from "../core/kube/api.ts";
import type { ClusterOptions } from "../core/kube/config.ts";
import { connect } from "../core/kube/connect.ts";
import { envelopeSchema, type LeafEnvelope } from "../core/leaf/envelope.ts";
import { nowOrLater } from "../core/outage.ts";
import { resolveBundle } from "../core/resource/reference.ts";
import type { Store } from "../core/store/keys.ts";
import { unpin } from "../core/store/pins.ts";
import { fromStore } from "../core/store/redis.ts";
import { openServiceStore } from "../core/store/service.ts";
import { Admission } from "./leaf/admit.ts";
import { type BundleConfig, ConfigResolver } from "./leaf/bundle-config.ts";
import { admitLeaf, type ExecuteOptions, executeLeaf, type LeafServices } from "./leaf/execute.ts";
import type { Outcome, RunOptions } from "./leaf/run.ts";
import type { Runtime } from "./leaf/runtime.ts";
import { keepRequesting } from "./pool/pod-request.ts";
import { Pods, requirePool } from "./pool/pods.ts";
import { SandboxPool } from "./pool/pool.ts";
import type { ModelSettings } from "./runtimes/pi/models.ts";
import { PiRuntime } from "./runtimes/pi/runtime.ts";
import { Spending } from "./spending/spending.ts";

const TIDY_MS = 7500;

export interface RunnerOptions extends ClusterOptions {
  /** As the chart's `model` values, with the key as `apiKey`. */
  model: ModelSettings;
  redisPassword: string | undefined;
  /** For trouble in the background, such as a lost watch, which is retried. */
  onError?(error: unknown): void;
}

/** An envelope, in which `bundle` may stand for `configRef`: a name, a digest or its first digits. */
export type LeafRequest = Partial<Omit<LeafEnvelope, "async" | "continues">> & { bundle?: string };

/** Runs leaves in this process, in the pods of an installation. It must be able to reach its Redis. */
export class LeafRunner {
  readonly #api: KubeApi;
  readonly #store: Store;
  readonly #pods: Pods;
  readonly #services: LeafServices & { admission: Admission; sandboxes: SandboxPool };
  readonly #onError: (error: unknown) => void;
  readonly #running = new Set<Promise<unknown>>();
  readonly #closed = new AbortController();

  private constructor(
    api: KubeApi,
    store: Store,
    runtime: Runtime,
    spending: Spending,
    pods: Pods,
    onError: (error: unknown) => void,
  ) {
    this.#api = api;
    this.#store = store;
    this.#pods = pods;
    this.#onError = onError;
    const admission = new Admission(api, store, { onError });
    this.#services = {
      admission,
      configs: new ConfigResolver(store, { resources: admission.bundles.items }),
      runtimes: { pi: runtime },
      sandboxes: new SandboxPool(pods, store),
      spending,
    };
  }

  static async open(options: RunnerOptions): Promise<LeafRunner> {
    const { onError = () => {} } = options;
    const api = connect(options);
    const installation = await readInstallation(api);
    const runtime = await PiRuntime.create(options.model);
    const store = openServiceStore(installation, options.redisPassword);
    const pods = new Pods(api, installation.poolLabel, onError, installation.pools);
    const spending = new Spending(installation.spending, store);
    const runner = new LeafRunner(api, store, runtime, spending, pods, onError);
    await runner.#start().catch(async (error) => {
      await runner.close();
      throw error;
    });
    return runner;
  }

  /** Throws a PromoteError if the leaf cannot start. Once it has, the outcome says how it ended. */
  async run(request: LeafRequest, options: Omit<RunOptions, "sandbox"> = {}): Promise<Outcome> {
    const envelope = await this.#envelopeFor(request);
    this.#closed.signal.throwIfAborted();
    const stop = new AbortController();
    const cancel = () => stop.abort(new PromoteError("cancelled", "The leaf was cancelled."));
    if (options.signal?.aborted) cancel();
    options.signal?.addEventListener("abort", cancel);
    const signal = AbortSignal.any([stop.signal, this.#closed.signal]);
    const done = this.#run(envelope, { ...options, signal });
    this.#running.add(done);
    return done.finally(() => {
      this.#running.delete(done);
      options.signal?.removeEventListener("abort", cancel);
    });
  }

  /** Cancels the leaves that still run, and lets the process exit. */
  async close(): Promise<void> {
    this.#closed.abort(new PromoteError("cancelled", "The runner was closed."));
    await Promise.allSettled(this.#running);
    await this.#services.spending?.close();
    this.#pods.close();
    this.#store.redis.disconnect();
  }

  async #start(): Promise<void> {
    const { admission, sandboxes } = this.#services;
    const { signal } = this.#closed;
    // An error of ioredis's own holds the password.
    this.#store.redis.on("error", (error) => this.#onError(new Error(error.message)));
    await fromStore(once(this.#store.redis, "ready"));
    await Promise.all([admission.bundles.open(signal), this.#pods.watch.open(signal)]);
    const tidying = setInterval(() => sandboxes.tidy().catch(this.#onError), TIDY_MS);
    signal.addEventListener("abort", () => clearInterval(tidying));
  }

  async #envelopeFor({ bundle, ...fields }: LeafRequest): Promise<LeafEnvelope> {
    const named = bundle === undefined ? {} : { configRef: await resolveBundle(this.#api, bundle) };
    const given = { sessionId: randomUUID(), kind: "prompt", ...fields, ...named };
    const { data, error } = envelopeSchema.safeParse(given);
    if (data?.continues) {
      throw new PromoteError("usage", "A LeafRunner keeps no leaves, so it cannot continue one.", {
        hint: "Submit both leaves to the harness's API.",
      });
    }
    if (data) return data;
    throw new PromoteError("usage", z.prettifyError(error));
  }

  async #run(envelope: LeafEnvelope, options: ExecuteOptions): Promise<Outcome> {
    const holder = randomUUID();
    const leaf = await admitLeaf(this.#services, envelope, holder);
    const { revision } = leaf;
    try {
      requirePool(this.#pods, leaf);
      if (revision) refuseClaudeBundle(await this.#services.configs.resolve(revision));
      using _demand = keepRequesting(this.#store, {
        id: holder,
        pool: leaf.pool,
        digest: revision?.digest,
      });
      return await executeLeaf(this.#services, leaf, { ...options, onError: this.#onError });
    } finally {
      if (revision)
        await nowOrLater(() => unpin(this.#store, revision, holder)).catch(this.#onError);
    }
  }
}

/** Claude Code would have to call a model gateway in this process, which no pod is allowed to reach. */
function refuseClaudeBundle({ digest, manifest }: BundleConfig): void {
  if (runtimeOf(manifest) !== "claude") return;
  throw new PromoteError(
    "requirement_unmet",
    `${digest} runs on Claude Code, and a LeafRunner has only Pi.`,
    { hint: "Submit the leaf to the harness's API, or push the bundle with `--runtime pi`." },
  );
}
