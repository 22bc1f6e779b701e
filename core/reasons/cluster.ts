import { EXIT, type ReasonTable } from "./define.ts";

export const clusterReasons = {
  no_kubeconfig: {
    kind: "machine",
    meaning: "There is no usable kubeconfig, or it lacks the context.",
    remedy: "Pass --kubeconfig or --context. `kubectl config get-contexts` lists what you have.",
    exit: EXIT.usage,
  },
  cluster_unreachable: {
    kind: "unreachable",
    meaning: "The Kubernetes API server does not answer.",
    remedy: "Check your network and context: `kubectl cluster-info` must work.",
  },
  unauthorized: {
    kind: "access",
    meaning: "The API server does not accept your credentials.",
    remedy: "Log in to the cluster again.",
  },
  forbidden: {
    kind: "access",
    meaning: "You lack a permission in the namespace.",
    remedy: "Check -n, or ask an administrator to bind the Role promote-pusher to you.",
  },
  api_error: {
    kind: "service",
    meaning: "The API server refused a request or failed.",
    remedy: "Try again. If it persists, check that the CLI and the chart have the same version.",
  },
  crd_missing: {
    kind: "refused",
    meaning: "The cluster has no PromotedBundle CRD.",
    remedy: "Install the chart: `helm install promote charts/promote`.",
  },
  not_installed: {
    kind: "refused",
    meaning: "promote is not installed in the namespace.",
    remedy: "Name the right namespace with -n, or install the chart there.",
  },
  bundle_not_found: {
    kind: "refused",
    meaning: "The namespace has no PromotedBundle of that name.",
    remedy: "`promote status` lists the bundles, and `promote push` creates one.",
  },
  store_unreachable: {
    kind: "unreachable",
    meaning: "Redis refuses the connection or does not answer.",
    remedy: "Check `kubectl get pods -l app.kubernetes.io/component=redis`, or your --redis-url.",
  },
  store_denied: {
    kind: "access",
    meaning: "Redis does not accept the password, or the user may not use the keys.",
    remedy: "Check --redis-url. If a Redis Secret was changed, restart the Redis pod.",
  },
  store_full: {
    kind: "service",
    meaning: "Redis is out of memory, or the bundles have used up their share of it.",
    remedy:
      "Delete bundles, lower revisionHistoryLimit, or raise the chart value redis.maxmemory with the pod's memory limit.",
  },
  results_full: {
    kind: "refused",
    meaning: "Results and queued leaves have used up their share of Redis.",
    remedy:
      "Wait for results to expire, or raise the chart value redis.maxmemory. A lower harness.keepResultsSeconds applies to leaves that end from then on.",
    http: 507,
  },
  line_full: {
    kind: "refused",
    meaning: "As many leaves wait for the pool as the chart value harness.maxWaiting allows.",
    remedy:
      "Submit it again when some have started, cancel some with `promote leaves cancel`, or raise harness.maxWaiting.",
    http: 429,
  },
  store_error: {
    kind: "service",
    meaning: "Redis refused a command.",
    remedy: "Read the Redis log: `kubectl logs -l app.kubernetes.io/component=redis`.",
  },
  operator_silent: {
    kind: "service",
    meaning: "The operator has not looked at the resource.",
    remedy: "Check `kubectl get pods -l app.kubernetes.io/component=operator` and its log.",
  },
  managed_elsewhere: {
    kind: "refused",
    meaning: "A GitOps tool manages the resource, and its spec names another digest.",
    remedy: "Run `promote push --no-apply` and commit `promote manifest`, or pass --take-over.",
    exit: EXIT.usage,
  },
  unknown_revision: {
    kind: "refused",
    meaning: "The history has no such revision that can still run.",
    remedy: "`promote history` lists the revisions.",
    exit: EXIT.usage,
  },
  watch_failed: {
    kind: "machine",
    meaning: "The system refused to watch a folder for changes.",
    remedy: "On Linux, raise fs.inotify.max_user_watches.",
  },
  unhealthy: {
    kind: "failed",
    meaning: "A check of `promote doctor` failed.",
    remedy: "Follow the remedy under each failed check.",
  },
  superseded: {
    kind: "failed",
    meaning: "Someone changed or deleted the resource while the push waited.",
    remedy: "See what is there with `promote status`, and push again if yours should win.",
  },
} satisfies ReasonTable;
