import type { KubeApi } from "../../core/kube/api.ts";
import { isStatus } from "../../core/kube/api-error.ts";
import { whyNotReady } from "../../core/sandbox/pod.ts";
import type { Store } from "../../core/store/keys.ts";
import type { Controller } from "../controller.ts";
import { Queue } from "../queue.ts";
import type { OperatorEvent } from "../world.ts";
import { type Loads, podsFor, readLoads } from "./load.ts";
import type { Pool, PoolWatch } from "./pool-watch.ts";
import { disownScale, isLive, setScale, shrink, uidOf } from "./resize.ts";
import { decideScale, type ScaleMemory, withinBounds } from "./scale.ts";

/** A rise in demand is announced. This finds a fall, and an announcement that was lost. */
const POLL_MS = 1000;

export interface ScalerContext {
  api: KubeApi;
  store: Store;
  pools: Pick<PoolWatch, "all" | "find" | "elastic" | "isCurrent">;
  controller: Pick<Controller, "podsForAdmission" | "leavesAwait">;
  report(event: OperatorEvent): void;
}

/** One pool's figures, for the metrics. */
export interface PoolDemand {
  pool: string;
  leaves: number;
  neededPods: number;
  readyPods: number;
}

/** The loop that sets the scale of each elastic pool. A restart costs only a new quiet period. */
export class Scaler {
  readonly #context: ScalerContext;
  readonly #queue: Queue;
  readonly #memories = new Map<string, ScaleMemory>();
  #isStopped = false;

  constructor(context: ScalerContext) {
    this.#context = context;
    this.#queue = new Queue(
      (name) => this.#scale(name),
      (name, error) => context.report({ kind: "reconcile-failed", name: `pool ${name}`, error }),
    );
    for (const name of context.pools.elastic.keys()) this.review(name);
  }

  /** Call it when a pool, or the work for it, may have changed. */
  review(pool: string): void {
    if (this.#context.pools.elastic.has(pool)) this.#queue.add(pool);
  }

  /** Of fixed pools too. Fails while Redis is away, so that no autoscaler takes that for no work. */
  async demand(): Promise<PoolDemand[]> {
    const loads = await readLoads(this.#context.store);
    return this.#context.pools.all().map((pool) => {
      const needed = this.#needed(pool, loads);
      return {
        pool: pool.name,
        leaves: loads.of(pool.name).leaves,
        neededPods: pool.bounds ? withinBounds(needed, pool.bounds) : needed,
        readyPods: pool.pods.filter((pod) => !whyNotReady(pod)).length,
      };
    });
  }

  stop(): void {
    this.#isStopped = true;
    this.#queue.stop();
  }

  async #scale(name: string): Promise<number | undefined> {
    const { store, pools, controller } = this.#context;
    if (!pools.elastic.has(name)) {
      controller.leavesAwait(name, []);
      this.#memories.delete(name);
      return undefined;
    }
    const loads = await readLoads(store).catch(() => undefined);
    if (loads) controller.leavesAwait(name, loads.of(name).digests);
    const pool = pools.find(name);
    try {
      if (pool && !this.#isStopped) await this.#resize(pool, loads);
    } catch (error) {
      // The watch is about to bring the newer Deployment, and with it another review.
      if (!isStatus(error, 409)) throw error;
    }
    return POLL_MS;
  }

  async #resize(pool: Pool, loads: Loads | undefined): Promise<void> {
    const { api, pools, report } = this.#context;
    const { name, bounds, deployment } = pool;
    if (!bounds || bounds.isExternal) {
      this.#memories.delete(name);
      return;
    }
    const replicas = deployment.spec?.replicas ?? 0;
    const needed = this.#needed(pool, loads);
    const isUncertain = !loads || !pools.isCurrent();
    const facts = { bounds, replicas, needed, isUncertain, now: performance.now() };
    const { target, memory } = decideScale(facts, this.#memories.get(name));
    this.#memories.set(name, memory);

    let scale = target;
    if (target > replicas) await setScale(api, deployment, target);
    else if (target < replicas && loads)
      scale = await shrink(this.#context, pool, target, loads.uses);
    if (scale === replicas) await disownScale(api, deployment);
    else report({ kind: "scaled", pool: name, from: replicas, to: scale, needed });
  }

  #needed({ name, pods, leavesPerPod }: Pool, loads: Loads | undefined): number {
    const forAdmission = this.#context.controller.podsForAdmission(name);
    if (!loads) return forAdmission;
    const usesOf = (some: typeof pods) => some.flatMap((pod) => loads.uses.get(uidOf(pod)) ?? []);
    // A leaf that finishes in a pod which is ending needs no other.
    const ending = usesOf(pods.filter((pod) => !isLive(pod)));
    const load = loads.of(name);
    const leaves = Math.max(0, load.leaves - ending.reduce((sum, use) => sum + use.leaves, 0));
    const forLeaves = podsFor({ ...load, leaves }, usesOf(pods.filter(isLive)), leavesPerPod);
    return Math.max(forLeaves, forAdmission);
  }
}
