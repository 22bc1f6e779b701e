import { EventEmitter, once } from "node:events";
import { MiB } from "../../core/bundle/limits.ts";
import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { isStatus } from "../../core/kube/api-error.ts";
import { WatchCache } from "../../core/kube/watch-cache.ts";
import { isOfKind, isReason } from "../../core/reasons/index.ts";
import { ANNOTATIONS, bundlesPath } from "../../core/resource/names.ts";
import {
  type Condition,
  conditionOf,
  currentReady,
  type PromotedBundle,
} from "../../core/resource/schema.ts";
import { describeFailure } from "../output/pods.ts";
import type { Progress } from "../output/progress.ts";
import { listPool } from "./pool.ts";

export interface WaitOptions {
  poolLabel: string;
  progress: Progress;
  timeoutMs?: number;
  /** A large bundle is given more time to be verified and copied. */
  bundleBytes?: number;
  /** Uploads again. The operator deletes a corrupt part, which the first upload took for sound. */
  repair?(): Promise<unknown>;
}

/** A standby needs up to 17 s to take over from a leader that was killed. */
const OPERATOR_GRACE_MS = 25_000;
/** How long a failure must last before it counts: the operator retries a pod within this time. */
const SETTLE_MS = 2500;

/** Follows a resource from the version that was just written until it is Ready, or cannot be. */
export async function waitUntilReady(api: KubeApi, written: PromotedBundle, options: WaitOptions) {
  const startedAt = Date.now();
  const deadline = startedAt + (options.timeoutMs ?? 120_000 + extraMs(options));
  using follower = follow(api, written);
  let repairs = 0;
  for (;;) {
    const bundle = follower.current();
    const ready = freshReady(bundle);
    if (ready?.status === "True") return bundle;
    options.progress.show(describeProgress(bundle, ready));
    if (isBlobLost(ready) && repairs++ < 3) await options.repair?.();

    const isFinal = Date.now() >= deadline || (ready && conditionOf(bundle.status, "Stalled"));
    const quietMs = Math.max(0, Math.min(deadline - Date.now(), SETTLE_MS));
    if (!isFinal && (await follower.next(bundle, quietMs))) continue;
    if (isFinal || !(await mayImprove(api, bundle, startedAt, options))) {
      throw await explain(api, bundle, options);
    }
  }
}

/** A second for each MiB, as the operator gives a pod. */
function extraMs({ bundleBytes = 0 }: WaitOptions): number {
  return Math.floor(bundleBytes / MiB) * 1000;
}

function describeProgress({ status }: PromotedBundle, ready: Condition | undefined): string {
  return ready ? `${status?.pods?.summary} warm. ${ready.message}` : "Waiting for the operator";
}

function isBlobLost(ready: Condition | undefined): boolean {
  return isOfKind(ready?.reason, "blob_lost");
}

/** The Ready condition, if the operator wrote it after it saw the latest spec and push. */
function freshReady(bundle: PromotedBundle): Condition | undefined {
  const pushedAt = bundle.metadata.annotations?.[ANNOTATIONS.pushedAt];
  return bundle.status?.lastHandledPushAt === pushedAt ? currentReady(bundle) : undefined;
}

function follow(api: KubeApi, written: PromotedBundle) {
  const { name, uid, annotations } = written.metadata;
  const changes = new EventEmitter();
  const stop = new AbortController();
  let refusal: unknown;
  const cache = new WatchCache<PromotedBundle>(api, bundlesPath(api), {
    query: { fieldSelector: `metadata.name=${name}` },
    from: written,
    onChange: () => changes.emit("change"),
    onError: (error) => {
      if (isStatus(error, 401, 403)) refusal = error;
      if (refusal) changes.emit("change");
    },
  });
  void cache.start(stop.signal);
  return {
    current(): PromotedBundle {
      if (refusal) throw refusal;
      const bundle = cache.items.get(name);
      if (bundle?.metadata.uid !== uid)
        throw new PromoteError("superseded", `${name} was deleted.`);
      const rollbackTo = bundle.metadata.annotations?.[ANNOTATIONS.rollbackTo];
      if (
        bundle.spec.digest === written.spec.digest &&
        rollbackTo === annotations?.[ANNOTATIONS.rollbackTo]
      ) {
        return bundle;
      }
      throw new PromoteError(
        "superseded",
        `${name} now asks for ${shortDigest(rollbackTo ?? bundle.spec.digest)}.`,
      );
    },
    /** Says whether a version other than `seen` came in time. */
    async next(seen: PromotedBundle, ms: number): Promise<boolean> {
      if (refusal || cache.items.get(name) !== seen) return true;
      const signal = AbortSignal.timeout(Math.ceil(ms));
      return once(changes, "change", { signal }).then(Boolean, () => false);
    },
    [Symbol.dispose]: () => stop.abort(),
  };
}

/** Waiting helps while pods are being warmed or are starting, and while Redis is coming back. */
async function mayImprove(
  api: KubeApi,
  bundle: PromotedBundle,
  startedAt: number,
  options: WaitOptions,
) {
  const ready = freshReady(bundle);
  if (!ready) return Date.now() < startedAt + OPERATOR_GRACE_MS + extraMs(options);
  if (ready.reason === "Warming" || isOfKind(ready.reason, "unreachable")) return true;
  if (!isOfKind(ready.reason, "pool")) return false;
  const pods = await listPool(api, options.poolLabel, bundle.spec.pool);
  return pods.some(
    ({ notReady }) =>
      notReady && !/^(Terminating|\w*BackOff|Err|PodFailed|PodCompleted)/.test(notReady),
  );
}

async function explain(api: KubeApi, bundle: PromotedBundle, options: WaitOptions) {
  const ready = freshReady(bundle);
  if (!ready)
    return new PromoteError(
      "operator_silent",
      `The operator has not answered for ${bundle.metadata.name}.`,
    );
  const failures = bundle.status?.pods?.failures ?? [];
  const aboutPods = isOfKind(ready.reason, "pool");
  const pods = aboutPods ? await listPool(api, options.poolLabel, bundle.spec.pool) : [];
  const lines = [
    ...failures.map(describeFailure),
    ...pods.flatMap(({ name, notReady }) =>
      notReady ? [`${name} is not ready: ${notReady}`] : [],
    ),
  ];
  const message = [
    `${bundle.metadata.name} is not Ready: ${ready.message}`,
    ...lines.slice(0, 10),
  ].join("\n  ");
  const reason = failures[0]?.reason ?? ready.reason;
  return new PromoteError(isReason(reason) ? reason : "api_error", message);
}
