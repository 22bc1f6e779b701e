import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "@prometheus-io/client";
import { conditionOf, type PromotedBundle } from "../core/resource/schema.ts";

export interface MetricSources {
  isLeader(): boolean;
  storeIsUp(): boolean;
  storeEvicts(): boolean;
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

  // Only the leader reports these, so that a sum over replicas counts each resource once.
  const perBundle = (name: string, help: string, read: (bundle: PromotedBundle) => number) =>
    new Gauge({
      name,
      help,
      registers,
      labelNames: ["bundle"],
      collect() {
        this.reset();
        if (!sources.isLeader()) return;
        for (const [key, bundle] of sources.bundles) this.set({ bundle: key }, read(bundle));
      },
    });
  perBundle("promote_bundle_ready", "1 while the resource is Ready.", ({ status }) =>
    Number(conditionOf(status, "Ready")?.status === "True"),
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
