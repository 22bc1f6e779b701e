import { setTimeout as sleep } from "node:timers/promises";
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "@prometheus-io/client";
import { isOfKind } from "../core/reasons/index.ts";
import { conditionOf, type PromotedBundle, surplusRevisions } from "../core/resource/schema.ts";
import type { Usage } from "../core/store/usage.ts";
import type { CacheUse } from "./pods/cache-room.ts";
import type { PoolDemand, Scaler } from "./pools/scaler.ts";
import type { StoreKeeper } from "./store/store-keeper.ts";

/** A Redis that hangs must not hold up the metrics that say so. */
const DEMAND_MS = 2000;

export interface MetricSources {
  isLeader(): boolean;
  storeIsUp(): boolean;
  storeEvicts(): boolean;
  /** Only the leader has one. */
  storeKeeper(): Pick<StoreKeeper, "usage" | "isWritable"> | undefined;
  caches(): CacheUse[];
  /** Only the leader has one. */
  scaler?(): Pick<Scaler, "demand"> | undefined;
  bundles: ReadonlyMap<string, PromotedBundle>;
}

export type Metrics = ReturnType<typeof createMetrics>;

export function createMetrics(sources: MetricSources) {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry });

  const flag = (name: string, help: string, read: () => boolean) =>
    new Gauge({
      name,
      help,
      registers,
      collect() {
        this.set(Number(read()));
      },
    });
  flag("promote_operator_leader", "1 on the replica that holds the Lease.", sources.isLeader);
  flag("promote_store_up", "1 while this replica is connected to Redis.", sources.storeIsUp);
  flag("promote_store_evicts", "1 if Redis drops keys when it is full.", sources.storeEvicts);
  flag(
    "promote_store_refuses_writes",
    "1 on the leader while Redis is full or read-only.",
    () => sources.storeKeeper()?.isWritable === false,
  );

  // Only the leader reports these, so that a sum over replicas counts each thing once.
  const perLabel = (name: string, help: string, label: string, read: () => [string, number][]) =>
    new Gauge({
      name,
      help,
      registers,
      labelNames: [label],
      collect() {
        this.reset();
        if (!sources.isLeader()) return;
        for (const [key, value] of read()) this.set({ [label]: key }, value);
      },
    });
  const perBundle = (name: string, help: string, read: (bundle: PromotedBundle) => number) =>
    perLabel(name, help, "bundle", () =>
      [...sources.bundles].map(([key, bundle]) => [key, read(bundle)]),
    );
  const perShare = (name: string, help: string, read: (usage: Usage) => Record<string, number>) =>
    perLabel(name, help, "share", () => {
      const usage = sources.storeKeeper()?.usage;
      return usage ? Object.entries(read(usage)) : [];
    });
  const perPool = (name: string, help: string, read: (caches: CacheUse[]) => number) =>
    perLabel(name, help, "pool", () =>
      [...Map.groupBy(sources.caches(), ({ pool }) => pool)].map(([pool, caches]) => [
        pool,
        read(caches),
      ]),
    );

  perBundle("promote_bundle_ready", "1 while the resource is Ready.", ({ status }) =>
    Number(conditionOf(status, "Ready")?.status === "True"),
  );
  const perReason = (
    name: string,
    help: string,
    type: string,
    holds: (reason: string) => boolean,
  ) =>
    perBundle(name, help, ({ status }) => Number(holds(conditionOf(status, type)?.reason ?? "")));
  perReason(
    "promote_bundle_held",
    "1 while the wanted revision is a candidate, or has not passed its checks.",
    "Ready",
    (reason) => reason === "Candidate" || isOfKind(reason, "checking", "check_failed"),
  );
  perReason(
    "promote_bundle_checks_failed",
    "1 while the wanted revision has failed a check.",
    "Checked",
    (reason) => isOfKind(reason, "check_failed"),
  );
  perReason(
    "promote_bundle_checks_waiting",
    "1 while its checks wait for the harness, the model or a pod.",
    "Checked",
    (reason) => reason === "ChecksWaiting",
  );
  perBundle(
    "promote_bundle_warm_pods",
    "Pods that hold it.",
    ({ status }) => status?.pods?.warm ?? 0,
  );
  perBundle(
    "promote_bundle_pods",
    "Ready pods in its pool.",
    ({ status }) => status?.pods?.total ?? 0,
  );
  perBundle(
    "promote_bundle_surplus_revisions",
    "Revisions past its history limit.",
    surplusRevisions,
  );
  perBundle(
    "promote_bundle_cache_full",
    "1 while a pod has no room for a revision.",
    ({ status }) => Number(conditionOf(status, "CacheFull") !== undefined),
  );
  perShare("promote_store_limit_bytes", "What a share of Redis may hold.", (usage) => ({
    bundles: usage.limit,
    results: usage.results.limit,
  }));
  perShare("promote_store_used_bytes", "What it holds.", ({ stored, results }) => ({
    bundles: stored,
    results: results.records + results.transcripts,
  }));
  perShare("promote_store_needed_bytes", "What it holds that cannot make way.", (usage) => ({
    bundles: usage.stored - usage.garbage,
    results: usage.results.records,
  }));
  perPool("promote_pool_cache_fill_ratio", "How full the fullest cache is.", (caches) =>
    Math.max(...caches.map(({ used, limit }) => used / limit)),
  );

  // While Redis is away these are absent, which an autoscaler does not take for zero.
  const ofDemand = (name: string, help: string, field: Exclude<keyof PoolDemand, "pool">) =>
    new Gauge({
      name,
      help,
      registers,
      labelNames: ["pool"],
      async collect() {
        const pools = await Promise.race([
          sources.scaler?.()?.demand(),
          sleep(DEMAND_MS, undefined),
        ]).catch(() => []);
        this.reset();
        for (const each of pools ?? []) this.set({ pool: each.pool }, each[field]);
      },
    });
  ofDemand("promote_pool_demand_leaves", "Leaves that run or wait.", "leaves");
  ofDemand("promote_pool_needed_pods", "Pods that they and new revisions need.", "neededPods");
  ofDemand("promote_pool_ready_pods", "Ready pods.", "readyPods");

  const counter = (name: string, help: string, labelNames: string[] = []) =>
    new Counter({ name, help, labelNames, registers });
  return {
    registry,
    statusWrites: counter("promote_status_writes_total", "Status writes."),
    reconcileErrors: counter("promote_reconcile_errors_total", "Reconciles that will be retried."),
    sentBytes: counter("promote_pod_sent_bytes_total", "Compressed bytes sent to pods."),
    damagedCopies: counter("promote_pod_damaged_total", "Copies found damaged in a pod."),
    podFailures: counter("promote_pod_failures_total", "Failures to warm a pod.", ["reason"]),
    installSeconds: new Histogram({
      name: "promote_pod_install_seconds",
      help: "Time to put one bundle into one pod.",
      buckets: [0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30],
      registers,
    }),
  };
}
