import base from "@dot-i/k8s-operator";
import type { V1Pod } from "@kubernetes/client-node";
import type { Logger } from "pino";
import { messageOf } from "../core/error.ts";
import type { Installation } from "../core/installation.ts";
import { KubeApi } from "../core/kube/api.ts";
import { WatchCache } from "../core/kube/watch-cache.ts";
import type { HttpOptions } from "../core/oci/http.ts";
import { bundlesPath } from "../core/resource/names.ts";
import type { PromotedBundle } from "../core/resource/schema.ts";
import { readySandbox, type SandboxPod } from "../core/sandbox/pod.ts";
import type { Store } from "../core/store/keys.ts";
import { openServiceStore } from "../core/store/service.ts";
import { Controller } from "./controller.ts";
import { campaign } from "./leader.ts";
import { liveCluster } from "./live-cluster.ts";
import { liveHarness } from "./live-harness.ts";
import { type LiveStore, liveStore } from "./live-store.ts";
import { createMetrics } from "./metrics.ts";
import { PoolWatch } from "./pools/pool-watch.ts";
import { Scaler } from "./pools/scaler.ts";
import { serveProbes } from "./probes.ts";
import { type OpenRepository, repositoryOpener } from "./registry/open.ts";
import { createReporter } from "./report.ts";
import { readKeyring } from "./signatures/keys.ts";
import { signaturePolicy } from "./signatures/policy.ts";
import { listenToStore } from "./store/events.ts";
import { StoreKeeper, type StoreSettings } from "./store/store-keeper.ts";
import type { World } from "./world.ts";

export interface OperatorSettings extends StoreSettings {
  installation: Installation;
  redisPassword: string | undefined;
  harnessToken: string | undefined;
  /** The chart's `verify.publicKeys` as JSON, if it has any. */
  publicKeys?: string;
  registryNetwork: Pick<HttpOptions, "ca" | "env">;
  /** This replica's name in the Lease. */
  identity: string;
  port: number;
  leaseSeconds: number;
  retireAfterSeconds: number;
}

/**
 * Connects the controller to a cluster and a Redis. Of the base class only the lifecycle and the
 * kubeconfig are used; docs/architecture.md says why.
 */
export class BundleOperator extends base.default {
  readonly #settings: OperatorSettings;
  readonly #log: Logger;
  readonly #stopping = new AbortController();
  #controller?: Controller;
  #storeKeeper?: StoreKeeper;
  #scaler?: Scaler;
  #campaign?: Promise<void>;

  constructor(settings: OperatorSettings, log: Logger) {
    super(log);
    this.#settings = settings;
    this.#log = log;
  }

  protected override async init(): Promise<void> {
    const { installation, redisPassword, harnessToken, port } = this.#settings;
    const api = new KubeApi(this.kubeConfig);
    const redis = openServiceStore(installation, redisPassword);
    const store = liveStore(redis);
    this.#listen(redis, store);
    const { bundles, pods, pools, watches } = this.#watch(api);
    const metrics = createMetrics({
      bundles,
      isLeader: () => this.#controller !== undefined,
      storeIsUp: () => redis.redis.status === "ready",
      storeEvicts: () => store.evictionPolicy !== undefined,
      storeKeeper: () => this.#storeKeeper,
      scaler: () => this.#scaler,
      caches: () => this.#controller?.caches() ?? [],
    });
    const server = serveProbes(
      port,
      { watches, synced: () => this.#campaign !== undefined },
      metrics.registry,
    );
    server.on("listening", () => this.#log.info(server.address(), "Serving probes and metrics."));

    // A standby watches too, so that it takes over with warm caches.
    await Promise.all([
      ...watches.map((watch) => watch.start(this.#stopping.signal)),
      // Otherwise every start would report Redis as away for a moment.
      new Promise((settled) => {
        redis.redis.once("ready", settled).once("error", settled);
      }),
    ]);
    const report = createReporter(api, this.#log, metrics);
    const openRepository = repositoryOpener(api, installation.oci, this.#settings.registryNetwork);
    this.#campaign = this.#lead(api, redis, pools, {
      bundles,
      pods,
      elasticPools: pools.elastic,
      cluster: liveCluster(api),
      store,
      openRepository,
      signatures: this.#signaturePolicy(openRepository),
      openHarness: liveHarness(installation, harnessToken),
      report,
    });
  }

  /** Stops all work, then hands the Lease to the standby. */
  async shutDown(): Promise<void> {
    this.#controller?.stop();
    this.#controller = undefined;
    this.#storeKeeper?.stop();
    this.#storeKeeper = undefined;
    this.#scaler?.stop();
    this.#scaler = undefined;
    this.#stopping.abort();
    await this.#campaign;
  }

  #signaturePolicy(openRepository: OpenRepository) {
    const { publicKeys } = this.#settings;
    if (publicKeys === undefined) return undefined;
    const keyring = readKeyring(publicKeys);
    for (const fault of keyring.faults) this.#log.error(fault);
    this.#log.info({ signers: keyring.keys.map(({ signer }) => signer) }, "Demanding signatures.");
    return signaturePolicy(keyring, openRepository);
  }

  #watch(api: KubeApi) {
    const { poolLabel } = this.#settings.installation;
    const onError = (error: unknown) =>
      this.#log.warn({ error: messageOf(error) }, "A watch failed.");
    const pods = new Map<string, SandboxPod>();
    const bundleWatch = new WatchCache<PromotedBundle>(api, bundlesPath(api), {
      onChange: (name) => this.#controller?.bundleChanged(name),
      onError,
    });
    const podWatch = new WatchCache<V1Pod>(api, api.path("v1", "pods"), {
      query: { labelSelector: poolLabel },
      onChange: (name, pod, previous) => {
        const sandbox = pod && readySandbox(pod, poolLabel);
        if (sandbox) pods.set(name, sandbox);
        else pods.delete(name);
        this.#controller?.podChanged(name);
        pools.podChanged(pod ?? previous);
      },
      onError,
    });
    const pools: PoolWatch = new PoolWatch(api, podWatch, {
      poolLabel,
      onChange: (pool) => this.#scaler?.review(pool),
      onElasticChange: (pool) => this.#controller?.poolChanged(pool),
      onError,
    });
    const watches = [bundleWatch, podWatch, pools.deployments];
    return { bundles: bundleWatch.items, pods, pools, watches };
  }

  #listen(store: Store, blobs: LiveStore): void {
    let lastError: string | undefined;
    const stop = listenToStore(store, {
      onPush: (digest) => {
        if (this.#controller) blobs.readAhead(digest);
        this.#controller?.blobPushed(digest);
      },
      onRoomRequest: (request) => this.#storeKeeper?.requestRoom(request),
      onLoss: (digest) => this.#controller?.blobLost(digest),
      onDemand: (pool) => this.#scaler?.review(pool),
      onReconnect: () => {
        lastError = undefined;
        this.#controller?.storeReconnected();
        this.#storeKeeper?.wake();
      },
      onError: (error) => {
        if (messageOf(error) !== lastError)
          this.#log.warn({ error: messageOf(error) }, "Redis failed.");
        lastError = messageOf(error);
      },
    });
    this.#stopping.signal.addEventListener("abort", stop);
  }

  #lead(api: KubeApi, store: Store, pools: PoolWatch, world: World): Promise<void> {
    const { identity, leaseSeconds, retireAfterSeconds } = this.#settings;
    const onElected = () => {
      this.#log.info({ identity }, "Leading.");
      const controller = new Controller(world, {
        retireAfterMs: retireAfterSeconds * 1000,
        onPodsNeeded: (pool) => this.#scaler?.review(pool),
      });
      this.#controller = controller;
      this.#scaler = new Scaler({ api, store, pools, controller, report: world.report });
      this.#storeKeeper = new StoreKeeper(store, this.#controller, this.#settings, (error) =>
        this.#log.warn({ error: messageOf(error) }, "Cannot keep Redis within its budgets."),
      );
      this.#storeKeeper.wake();
    };
    const onLost = () => {
      this.#log.error({ identity }, "Lost the Lease; exiting, so that nothing in flight goes on.");
      process.exit(1);
    };
    const onError = (error: unknown) =>
      this.#log.warn({ error: messageOf(error) }, "The Lease failed.");
    return campaign(
      api,
      { identity, leaseSeconds, onElected, onLost, onError },
      this.#stopping.signal,
    );
  }
}
