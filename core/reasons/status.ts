import type { ReasonTable } from "./define.ts";

/** In CamelCase, as Kubernetes conditions require. */
export const statusReasons = {
  Warming: {
    kind: "pool",
    meaning:
      "The blob is verified, and is being copied to the pods, or waits for an elastic pool's.",
    remedy: "Wait. `promote status` names the pods that are not warm yet.",
  },
  BlobMissing: {
    kind: "blob_lost",
    meaning: "Redis does not hold the digest, or a part of it.",
    remedy: "Run `promote push` from the configuration that the lockfile describes.",
  },
  BlobCorrupt: {
    kind: "blob_lost",
    meaning: "What Redis holds does not match its hash. The operator has deleted it.",
    remedy: "Run `promote push` again.",
  },
  BlobInvalid: {
    kind: "blob_unusable",
    meaning: "The blob breaks the bundle format, by its paths, entry types or size.",
    remedy: "Build the bundle with `promote push`.",
  },
  FormatUnsupported: {
    kind: "blob_unusable",
    meaning: "A newer promote built the bundle.",
    remedy: "Upgrade the chart and the CLI to the same version.",
  },
  LockfileMismatch: {
    kind: "stalled",
    meaning: "spec.lockfile does not describe the blob.",
    remedy: "Generate the lockfile again with `promote build`; never edit it.",
  },
  StoreUnavailable: {
    kind: "unreachable",
    meaning: "The operator cannot reach Redis. It keeps trying.",
    remedy: "Check `kubectl get pods -l app.kubernetes.io/component=redis`.",
  },
  PoolEmpty: {
    kind: "pool",
    meaning: "The pool has no ready pod.",
    remedy: "Check the pool's name and pods: `kubectl get pods -L promote.dev/pool`.",
  },
  PoolAsleep: {
    kind: "finding",
    meaning: "The revision is admitted, and its elastic pool has no pod that holds it now.",
    remedy: "None is needed: a leaf or a push starts a pod.",
  },
  TooFewWarm: {
    kind: "pool",
    meaning: "Fewer pods are warm than minReady asks for.",
    remedy: "`promote status` gives the cause for each pod.",
  },
  Checking: {
    kind: "checking",
    meaning: "The start check or the eval cases are running.",
    remedy: "Wait. `promote status NAME` shows the cases that have finished.",
  },
  ChecksWaiting: {
    kind: "checking",
    meaning: "The checks wait for the harness, the model or a free pod. That is no verdict.",
    remedy: "Mend what the message names, and they go on by themselves.",
  },
  StartFailed: {
    kind: "check_failed",
    meaning: "The pool lacks a program or a variable, or the runtime cannot load the bundle.",
    remedy: "Mend the bundle or the pool. New pods, or any new push, have it checked again.",
  },
  EvalsFailed: {
    kind: "check_failed",
    meaning: "A case scored below spec.checks.threshold, or the cases reached their cost limit.",
    remedy:
      "Push a fix. If the cause was outside the bundle, run `promote accept NAME --retry-checks`.",
  },
  ChecksSkipped: {
    kind: "finding",
    meaning: "The revision was admitted with --skip-checks.",
    remedy: "`promote eval` scores it. The next revision is checked as usual.",
  },
  Candidate: {
    kind: "stalled",
    meaning: "spec.candidate holds the revision back. Leaves may name its digest.",
    remedy: "`promote accept NAME` runs its cases, and makes it current if they pass.",
  },
  Suspended: {
    kind: "stalled",
    meaning: "spec.suspend is set, so nothing is admitted, warmed or retired.",
    remedy: "Set spec.suspend to false.",
  },
  RolledBack: {
    kind: "finding",
    meaning: "The rollback annotation holds an earlier revision in place of the spec's.",
    remedy: "Once the spec is fixed, run `promote rollback --release`.",
  },
  RollbackUnknown: {
    kind: "stalled",
    meaning: "The rollback annotation names a digest that is not in the history.",
    remedy: "Pick one from `promote history`, or run `promote rollback --release`.",
  },
  Revoked: {
    kind: "stalled",
    meaning: "The digest was revoked, so no leaf may run it.",
    remedy: "Push a fixed bundle, or run `promote rollback`.",
  },
  StoreEvicts: {
    kind: "finding",
    meaning: "Redis drops keys when it is full, so a blob can vanish.",
    remedy: "Set its maxmemory-policy to noeviction.",
  },
  SharedCache: {
    kind: "finding",
    meaning: "Leaves can write to the cache in some pods of the pool.",
    remedy: "Give the pods a cache container, as the chart's pools have.",
  },
  ExecFailed: {
    kind: "pod_unreachable",
    meaning: "The operator cannot run a shell in the pod, or lost its connection.",
    remedy: "Check that `kubectl exec POD -- sh -c true` works.",
  },
  NoShell: {
    kind: "failed",
    meaning: "The pod's image lacks `sh` or a tool that BusyBox has.",
    remedy: "Use an image with BusyBox or coreutils, or add a cache container that has them.",
  },
  PodTimeout: {
    kind: "pod_unreachable",
    meaning: "The pod did not finish in time.",
    remedy: "Check the pod's node and CPU limit, or delete the pod.",
  },
  DiskFull: {
    kind: "failed",
    meaning: "The pod's cache has no room for the bundle, so it was not copied there.",
    remedy:
      "Raise sandbox.cacheSize, or the size of your own pods' volume. Or delete bundles, or lower revisionHistoryLimit.",
  },
  CacheWriteFailed: {
    kind: "failed",
    meaning: "The pod could not write or check its cache.",
    remedy: "Mount a writable volume at /workspace.",
  },
} satisfies ReasonTable;
