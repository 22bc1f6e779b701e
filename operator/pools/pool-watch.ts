import { isDeepStrictEqual } from "node:util";
import type { V1Deployment, V1Pod } from "@kubernetes/client-node";
import { digestOf, shortDigest } from "../../core/digest.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { WatchCache } from "../../core/kube/watch-cache.ts";
import { GROUP } from "../../core/resource/names.ts";
import {
  type Bounds,
  boundsOf,
  deploymentName,
  type Holdup,
  holdupOf,
} from "../../core/sandbox/elastic-pool.ts";

const SELECTOR = "app.kubernetes.io/name=promote,app.kubernetes.io/component=sandbox";

/** One of the chart's pools. */
export interface Pool {
  name: string;
  deployment: V1Deployment;
  /** Absent for a fixed pool. */
  bounds: Bounds | undefined;
  leavesPerPod: number;
  /** The Deployment's pods, in any state. */
  pods: V1Pod[];
}

/** What the judgement of a revision needs to know of a pool that may be without pods. */
export interface ElasticPool {
  max: number;
  holdup: Holdup | undefined;
  /** The hash of its pod template, which stands for the pods while it has none. */
  template: string;
}

export interface PoolWatchOptions {
  poolLabel: string;
  /** Called when a pool's Deployment has changed. */
  onChange(pool: string): void;
  /** Called when a pool's entry in `elastic` has changed. */
  onElasticChange(pool: string): void;
  onError(error: unknown): void;
}

/** The chart's pools, as last seen. */
export class PoolWatch {
  readonly deployments: WatchCache<V1Deployment>;
  readonly elastic = new Map<string, ElasticPool>();
  readonly #pods: WatchCache<V1Pod>;
  readonly #options: PoolWatchOptions;

  constructor(api: KubeApi, pods: WatchCache<V1Pod>, options: PoolWatchOptions) {
    this.#pods = pods;
    this.#options = options;
    this.deployments = new WatchCache(api, api.path("apps/v1", "deployments"), {
      query: { labelSelector: SELECTOR },
      onError: options.onError,
      onChange: (_name, current, previous) => {
        const pool = this.#poolOf(current ?? previous);
        this.#update(pool);
        options.onChange(pool);
      },
    });
  }

  /** Whether the watches work, so that what was last seen is not stale. */
  isCurrent(): boolean {
    return this.deployments.failingSince === undefined && this.#pods.failingSince === undefined;
  }

  all(): Pool[] {
    const names = [...this.deployments.items.values()].map((each) => this.#poolOf(each));
    return names.flatMap((name) => this.find(name) ?? []);
  }

  find(name: string): Pool | undefined {
    const deployment = this.deployments.items.get(deploymentName(name));
    if (!deployment?.spec) return undefined;
    const { selector, template } = deployment.spec;
    const labels = Object.entries(selector.matchLabels ?? {});
    const isOwn = ({ metadata }: V1Pod) =>
      labels.every(([key, value]) => metadata?.labels?.[key] === value);
    return {
      name,
      deployment,
      bounds: boundsOf(deployment),
      leavesPerPod: Number(template.metadata?.annotations?.[`${GROUP}/max-leaves`]) || 1,
      pods: [...this.#pods.items.values()].filter(isOwn),
    };
  }

  /** Call it for each change of a pod. */
  podChanged(pod: V1Pod | undefined): void {
    const pool = pod?.metadata?.labels?.[this.#options.poolLabel] ?? "";
    if (this.elastic.has(pool)) this.#update(pool);
  }

  #update(name: string): void {
    const pool = this.find(name);
    const elastic = pool?.bounds && {
      max: pool.bounds.max,
      holdup: holdupOf(pool.deployment, pool.pods),
      template: shortDigest(digestOf(JSON.stringify(pool.deployment.spec?.template))),
    };
    if (isDeepStrictEqual(elastic, this.elastic.get(name))) return;
    if (elastic) this.elastic.set(name, elastic);
    else this.elastic.delete(name);
    this.#options.onElasticChange(name);
  }

  #poolOf(deployment: V1Deployment | undefined): string {
    return deployment?.spec?.selector.matchLabels?.[this.#options.poolLabel] ?? "";
  }
}
