import { MiB } from "../../core/bundle/limits.ts";
import { PromoteError } from "../../core/error.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { isOfKind, isReason } from "../../core/reasons/index.ts";
import { ANNOTATIONS } from "../../core/resource/names.ts";
import {
  type Condition,
  conditionOf,
  currentReady,
  type PromotedBundle,
} from "../../core/resource/schema.ts";
import { describeFailure } from "../output/pods.ts";
import type { Progress } from "../output/progress.ts";
import { CheckProgress, checkError } from "./check-progress.ts";
import { follow } from "./follow.ts";
import { listPool } from "./pool.ts";

export interface WaitOptions {
  poolLabel: string;
  progress: Progress;
  /** While checks are at work, it counts from their last sign of that. */
  timeoutMs?: number;
  /**
   * `checked` also heeds the start check of a revision that is current already. `candidate` is
   * that, or being held as a candidate. Without one, Ready is enough.
   */
  goal?: "checked" | "candidate";
  /** For the commands that an error suggests. */
  clusterFlags?: string;
  /** A large bundle is given more time to be verified and copied. */
  bundleBytes?: number;
  /** Uploads again. The operator deletes a corrupt part, which the first upload took for sound. */
  repair?(): Promise<unknown>;
}

/** A standby needs up to 17 s to take over from a leader that was killed. */
const OPERATOR_GRACE_MS = 25_000;
/** How long a failure must last before it counts: the operator retries a pod within this time. */
const SETTLE_MS = 2500;
/** The operator gives a sign of checks at work at least twice in this time. */
const CHECK_SILENCE_MS = 30_000;

/** Follows a resource from the version that was just written until it is Ready, or cannot be. */
export async function waitUntilReady(api: KubeApi, written: PromotedBundle, options: WaitOptions) {
  const startedAt = Date.now();
  const timeoutMs = timeoutOf(options);
  let deadline = startedAt + timeoutMs;
  const checks = new CheckProgress(written, options.progress);
  using follower = follow(api, written);
  let repairs = 0;
  for (;;) {
    const bundle = follower.current();
    const ready = decisiveCondition(bundle, options);
    if (checks.update(bundle, ready)) deadline = Date.now() + Math.max(timeoutMs, CHECK_SILENCE_MS);
    if (isGoal(ready, options)) return bundle;
    showProgress(options.progress, bundle, ready);
    if (isBlobLost(ready) && repairs++ < 3) await options.repair?.();

    const isFinal = Date.now() >= deadline || isStalled(bundle, ready);
    const quietMs = Math.max(0, Math.min(deadline - Date.now(), SETTLE_MS));
    if (!isFinal && (await follower.next(bundle, quietMs))) continue;
    if (isFinal || !(await mayImprove(api, bundle, startedAt, options))) {
      throw await explain(api, bundle, options);
    }
  }
}

/** What a push or an accept waits for. */
export function goalOf(options: {
  candidate?: boolean;
  skipChecks?: boolean;
}): WaitOptions["goal"] {
  if (options.candidate) return "candidate";
  return options.skipChecks ? undefined : "checked";
}

function timeoutOf(options: WaitOptions): number {
  return options.timeoutMs ?? 120_000 + extraMs(options);
}

/** A second for each MiB, as the operator gives a pod. */
function extraMs({ bundleBytes = 0 }: WaitOptions): number {
  return Math.floor(bundleBytes / MiB) * 1000;
}

function isGoal(ready: Condition | undefined, { goal }: WaitOptions): boolean {
  return ready?.status === "True" || (goal === "candidate" && ready?.reason === "Candidate");
}

function isStalled({ status }: PromotedBundle, ready: Condition | undefined): boolean {
  return Boolean(ready && (conditionOf(status, "Stalled") || ready.reason === "StartFailed"));
}

function showProgress(progress: Progress, bundle: PromotedBundle, ready: Condition | undefined) {
  if (!ready) progress.show("Waiting for the operator");
  // The error that follows says that.
  else if (isOfKind(ready.reason, "check_failed")) progress.clear();
  else progress.show(`${bundle.status?.pods?.summary} warm. ${ready.message}`);
}

function isBlobLost(ready: Condition | undefined): boolean {
  return isOfKind(ready?.reason, "blob_lost");
}

/** The Ready condition, if the operator wrote it after it saw the latest spec and push. */
function freshReady(bundle: PromotedBundle): Condition | undefined {
  const pushedAt = bundle.metadata.annotations?.[ANNOTATIONS.pushedAt];
  return bundle.status?.lastHandledPushAt === pushedAt ? currentReady(bundle) : undefined;
}

/** Ready, or in its place the start check of a current revision, while that runs or has failed. */
function decisiveCondition(bundle: PromotedBundle, { goal }: WaitOptions): Condition | undefined {
  const ready = freshReady(bundle);
  if (!goal || ready?.status !== "True") return ready;
  const checked = conditionOf(bundle.status, "Checked");
  return checked?.reason === "Checking" || checked?.status === "False" ? checked : ready;
}

/** Waiting helps while pods are being warmed or are starting, checks run, or Redis is coming back. */
async function mayImprove(
  api: KubeApi,
  bundle: PromotedBundle,
  startedAt: number,
  options: WaitOptions,
) {
  const ready = decisiveCondition(bundle, options);
  if (!ready) return Date.now() < startedAt + OPERATOR_GRACE_MS + extraMs(options);
  if (ready.reason === "Warming" || isOfKind(ready.reason, "unreachable", "fetching", "checking"))
    return true;
  if (!isOfKind(ready.reason, "pool")) return false;
  const pods = await listPool(api, options.poolLabel, bundle.spec.pool);
  return pods.some(
    ({ notReady }) =>
      notReady && !/^(Terminating|\w*BackOff|Err|PodFailed|PodCompleted)/.test(notReady),
  );
}

async function explain(api: KubeApi, bundle: PromotedBundle, options: WaitOptions) {
  const ready = decisiveCondition(bundle, options);
  if (!ready)
    return new PromoteError(
      "operator_silent",
      `The operator has not answered for ${bundle.metadata.name}.`,
    );
  const ofChecks = checkError(bundle, ready, options.clusterFlags);
  if (ofChecks) return ofChecks;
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
