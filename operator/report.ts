import type { Logger } from "pino";
import { shortDigest } from "../core/digest.ts";
import { messageOf } from "../core/error.ts";
import type { KubeApi } from "../core/kube/api.ts";
import { isStatus } from "../core/kube/api-error.ts";
import { isOfKind } from "../core/reasons/index.ts";
import { API_VERSION, KIND } from "../core/resource/names.ts";
import { conditionOf, type PromotedBundle, type Status } from "../core/resource/schema.ts";
import type { Metrics } from "./metrics.ts";
import { timestamp } from "./revisions/status.ts";
import type { OperatorEvent } from "./world.ts";

interface Notice {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
}

/** Turns what happens into log lines, metrics and Events. */
export function createReporter(api: KubeApi, log: Logger, metrics: Metrics) {
  function announce({ metadata: { name, uid } }: PromotedBundle, notice: Notice): void {
    log[notice.type === "Normal" ? "info" : "warn"](
      { bundle: name, reason: notice.reason },
      notice.message,
    );
    const now = timestamp(Date.now());
    const body = {
      ...notice,
      metadata: { generateName: `${name}-` },
      involvedObject: { apiVersion: API_VERSION, kind: KIND, namespace: api.namespace, name, uid },
      source: { component: "promote-operator" },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    };
    api
      .request(api.path("v1", "events"), { method: "POST", body })
      .catch((error) =>
        log.warn({ bundle: name, error: messageOf(error) }, "Cannot record an Event."),
      );
  }

  return (event: OperatorEvent): void => {
    switch (event.kind) {
      case "status":
        metrics.statusWrites.inc();
        for (const notice of transitions(event.bundle.status, event.status)) {
          announce(event.bundle, notice);
        }
        break;
      case "retired": {
        const message = `Retired ${shortDigest(event.digest)}.`;
        announce(event.bundle, { type: "Normal", reason: "Retired", message });
        break;
      }
      case "installed":
        metrics.sentBytes.inc(event.bytes);
        metrics.installSeconds.observe(event.ms / 1000);
        log.info(event, "Warmed a pod.");
        break;
      case "damaged":
        metrics.damagedCopies.inc();
        log.warn(event, "A pod's copy is damaged; replacing it.");
        break;
      case "removed":
        log.info(event, "Removed a copy that nothing needs.");
        break;
      case "pod-failed":
        metrics.podFailures.inc({ reason: event.reason });
        log.warn(event, "Cannot warm a pod.");
        break;
      case "scaled":
        log.info(event, "Scaled a pool.");
        break;
      case "reconcile-failed":
        // A conflict only means that the watch is about to bring a newer version.
        if (isStatus(event.error, 409)) break;
        metrics.reconcileErrors.inc();
        log.error({ name: event.name, error: messageOf(event.error) }, "Reconcile failed.");
    }
  };
}

/** Counts change often and are no news. A new digest or a new cause is. */
function transitions(before: Status | undefined, after: Status): Notice[] {
  const notices: Notice[] = [];
  const ready = conditionOf(after, "Ready");
  const changed = (type: string) =>
    conditionOf(before, type)?.reason !== conditionOf(after, type)?.reason;
  // An elastic pool sleeps and wakes all day.
  const sleepsOrWakes = [conditionOf(before, "Ready"), ready].every(
    (each) => each?.reason === "Warm" || each?.reason === "PoolAsleep",
  );
  const isNewCause = changed("Ready") && !sleepsOrWakes;
  if (ready?.status === "True" && (isNewCause || before?.digest !== after.digest)) {
    notices.push({
      type: "Normal",
      reason: ready.reason,
      message: `${after.shortDigest}: ${ready.message}`,
    });
  } else if (ready?.status === "False" && changed("Ready") && isNews(ready.reason)) {
    const type = ready.reason === "Candidate" ? "Normal" : "Warning";
    notices.push({ type, reason: ready.reason, message: ready.message });
  }
  notices.push(...checkedTransition(before, after));
  const verified = conditionOf(after, "Verified");
  if (verified?.reason === "StoreEvicts" && changed("Verified")) {
    notices.push({ type: "Warning", reason: verified.reason, message: verified.message });
  }
  const restorable = conditionOf(after, "Restorable");
  if (
    restorable?.status === "False" &&
    restorable.reason !== ready?.reason &&
    changed("Restorable")
  ) {
    notices.push({ type: "Warning", reason: restorable.reason, message: restorable.message });
  }
  const cacheFull = conditionOf(after, "CacheFull");
  if (cacheFull && changed("CacheFull")) {
    notices.push({ type: "Warning", reason: cacheFull.reason, message: cacheFull.message });
  }
  return notices;
}

/** What the checks have to say comes from `Checked`, since Ready may stay true meanwhile. */
function isNews(reasonNotReady: string): boolean {
  return (
    reasonNotReady !== "Warming" &&
    !isOfKind(reasonNotReady, "fetching", "checking", "check_failed")
  );
}

function checkedTransition(before: Status | undefined, after: Status): Notice[] {
  const [was, checked] = [conditionOf(before, "Checked"), conditionOf(after, "Checked")];
  if (!checked || checked.reason === "Checking" || checked.reason === "Candidate") return [];
  const { status, reason, message } = checked;
  // A pass is repeated for each edit of prose, and the cause of a wait changes often.
  const onlyOnce = status === "True" || reason === "ChecksWaiting";
  if (was?.reason === reason && (onlyOnce || was.message === message)) return [];
  return [{ type: status === "True" ? "Normal" : "Warning", reason, message }];
}
