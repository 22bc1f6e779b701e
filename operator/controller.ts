import { purgedDigests, revokedDigests } from "../core/resource/revocation.ts";
import { listedRevisions, type PromotedBundle } from "../core/resource/schema.ts";
import type { SandboxPod } from "../core/sandbox/pod.ts";
import { Claims } from "./claims.ts";
import type { CacheUse } from "./pods/cache-room.ts";
import { PodKeeper } from "./pods/pod-keeper.ts";
import { Queue } from "./queue.ts";
import { Reconciler } from "./revisions/reconcile.ts";
import { Retirements } from "./revisions/retirements.ts";
import { Verifier } from "./revisions/verifier.ts";
import type { NamedDigests } from "./store/inventory.ts";
import type { World } from "./world.ts";

/** How long room that is short waits for revisions to retire. */
const HURRY_MS = 10_000;

export interface ControllerOptions {
  retireAfterMs: number;
  /** Called when `podsForAdmission` has risen for a pool. */
  onPodsNeeded?(pool: string): void;
}

/**
 * Two level-triggered loops. One reconciles each resource, and says what it needs as claims. The
 * other keeps each pod's cache as the claims ask, and queues the pool's resources as it goes.
 */
export class Controller {
  readonly #world: World;
  readonly #options: ControllerOptions;
  readonly #claims: Claims;
  readonly #verifier: Verifier;
  readonly #retirements: Retirements;
  readonly #reconcilers = new Map<string, Reconciler>();
  readonly #keepers = new Map<string, PodKeeper>();
  readonly #bundleQueue: Queue;
  readonly #podQueue: Queue;
  readonly #purgeQueue: Queue;
  #revocations = "";

  /** Starts at once, so the world's resources and pods must already be listed. */
  constructor(world: World, options: ControllerOptions) {
    this.#world = world;
    this.#options = options;
    this.#retirements = new Retirements(world.store);
    this.#claims = new Claims(world.bundles);
    this.#verifier = new Verifier(world.store, () => this.#queueBundles());
    const onError = (name: string, error: unknown) =>
      world.report({ kind: "reconcile-failed", name, error });
    this.#bundleQueue = new Queue((name) => this.#reconcile(name), onError);
    this.#podQueue = new Queue(async (name) => this.#keepers.get(name)?.sync(), onError);
    this.#purgeQueue = new Queue((digest) => this.#purge(digest), onError);
    for (const name of world.pods.keys()) this.podChanged(name);
    this.#queueBundles();
    this.#noticeRevocations();
  }

  bundleChanged(name: string): void {
    this.#claims.bundlesChanged();
    this.#bundleQueue.reset(name);
    this.#noticeRevocations();
    // Its status may have let go of a revision, or it may ask for failed pods to be tried again.
    this.#queuePods();
  }

  podChanged(name: string): void {
    const pod = this.#world.pods.get(name);
    const keeper = this.#keepers.get(name);
    if (pod?.identity === keeper?.pod.identity && pod?.pool === keeper?.pod.pool) return;
    if (keeper) {
      keeper.close();
      this.#keepers.delete(name);
      this.#queuePool(keeper.pod.pool);
    }
    if (pod) {
      this.#keepers.set(name, this.#newKeeper(pod));
      this.#podQueue.add(name);
      this.#queuePool(pod.pool);
    }
  }

  /** For a change in `world.elasticPools`. */
  poolChanged(pool: string): void {
    this.#queuePool(pool);
  }

  /** The ready pods that an elastic pool must have for its new revisions to be admitted. */
  podsForAdmission(pool: string): number {
    const needs = [...this.#reconcilers.values()].map(({ need }) => need);
    return Math.max(0, ...needs.map((need) => (need?.pool === pool ? need.pods : 0)));
  }

  /** Has the pool's pods get these digests before any other that they lack. */
  leavesAwait(pool: string, digests: string[]): void {
    this.#claims.setAwaited(pool, digests);
  }

  blobPushed(digest: string): void {
    this.#verifier.uploaded();
    this.#purgeQueue.reset(digest);
    this.#queueBundles();
  }

  /** A harness has missed it. */
  blobLost(digest: string): void {
    this.#verifier.lost(digest);
  }

  /** Redis may have come back empty, and pushes were not heard while it was away. */
  storeReconnected(): void {
    this.#verifier.markAllStale();
  }

  /** Status counts too: a harness admits from it. */
  namedDigests(): NamedDigests {
    return new Map(
      [...this.#world.bundles].map(([name, { metadata, spec, status }]) => {
        const listed = [spec, ...listedRevisions(status)].map(({ digest }) => digest);
        return [name, new Set([...listed, ...this.#claims.digestsOf(metadata.uid)])];
      }),
    );
  }

  /** For when room is short: retires now the revisions past their limit that no leaf has used. */
  async retireUnused(): Promise<void> {
    for (const reconciler of this.#reconcilers.values()) reconciler.hurry();
    this.#queueBundles();
    const isDone = ({ metadata, status }: PromotedBundle) => {
      const claimed = new Set(this.#claims.digestsOf(metadata.uid));
      const isDropped = (status?.revisions ?? []).every(({ digest }) => claimed.has(digest));
      return isDropped && !this.#reconcilers.get(metadata.name)?.isHurried;
    };
    const deadline = Date.now() + HURRY_MS;
    while (Date.now() < deadline && ![...this.#world.bundles.values()].every(isDone)) {
      await new Promise((resolve) => setTimeout(resolve, 25));
    }
  }

  /** How full the caches that have a limit are. */
  caches(): CacheUse[] {
    return [...this.#keepers.values()].flatMap(({ pod: { pool }, room }) =>
      room ? [{ pool, used: room.used, limit: room.limit }] : [],
    );
  }

  stop(): void {
    this.#bundleQueue.stop();
    this.#podQueue.stop();
    this.#purgeQueue.stop();
    for (const { checks } of this.#reconcilers.values()) checks.close();
    for (const { sources } of this.#reconcilers.values()) sources.stop();
    for (const keeper of this.#keepers.values()) keeper.close();
  }

  async #reconcile(name: string): Promise<number | undefined> {
    const seen = this.#world.bundles.get(name);
    const bundle = seen?.metadata.deletionTimestamp ? undefined : seen;
    const known = this.#reconcilers.get(name);
    if (known && known.uid !== bundle?.metadata.uid) {
      known.checks.run([]);
      known.sources.stop();
      this.#reconcilers.delete(name);
      this.#claims.delete(known.uid);
    }
    if (!bundle) {
      this.#queuePods();
      return undefined;
    }
    const reconciler = this.#reconcilers.get(name) ?? this.#newReconciler(bundle);
    this.#reconcilers.set(name, reconciler);
    return (await reconciler.reconcile(bundle)) - Date.now();
  }

  /** Looks again now and then, since a push of the digest may go unheard. */
  async #purge(digest: string): Promise<number | undefined> {
    if (!purgedDigests(this.#world.bundles.values()).has(digest)) return undefined;
    await this.#world.store.purge(digest);
    return 5 * 60_000;
  }

  /** A revocation on one resource concerns all of them. */
  #noticeRevocations(): void {
    const purged = [...purgedDigests(this.#world.bundles.values())];
    const revocations = JSON.stringify([[...revokedDigests(this.#world.bundles.values())], purged]);
    if (revocations === this.#revocations) return;
    this.#revocations = revocations;
    this.#queueBundles();
    for (const digest of purged) this.#purgeQueue.add(digest);
  }

  #newReconciler(bundle: PromotedBundle): Reconciler {
    const { metadata } = bundle;
    return new Reconciler(bundle, {
      world: this.#world,
      verifier: this.#verifier,
      retirements: this.#retirements,
      retireAfterMs: this.#options.retireAfterMs,
      onPodsNeeded: (pool) => this.#options.onPodsNeeded?.(pool),
      claim: (claims) => {
        if (this.#claims.set(metadata.uid, claims)) this.#queuePods();
      },
      keepersOf: (pool) =>
        [...this.#keepers.values()]
          .filter((keeper) => keeper.pod.pool === pool)
          .sort((a, b) => (a.pod.name < b.pod.name ? -1 : 1)),
      requeue: () => this.#bundleQueue.add(metadata.name),
    });
  }

  #newKeeper(pod: SandboxPod): PodKeeper {
    return new PodKeeper(pod, {
      world: this.#world,
      claims: this.#claims,
      verifier: this.#verifier,
      retirements: this.#retirements,
      retireUnused: () => this.retireUnused(),
      onProgress: () => this.#queuePool(pod.pool),
    });
  }

  #queuePods(): void {
    const digests = this.#claims.digests();
    for (const { spec } of this.#world.bundles.values()) digests.add(spec.digest);
    this.#verifier.keepOnly(digests);
    for (const name of this.#keepers.keys()) this.#podQueue.add(name);
  }

  #queuePool(pool: string): void {
    for (const [name, { spec }] of this.#world.bundles)
      if (spec.pool === pool) this.#bundleQueue.add(name);
  }

  #queueBundles(): void {
    for (const name of this.#world.bundles.keys()) this.#bundleQueue.reset(name);
  }
}
