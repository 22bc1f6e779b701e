import { shortDigest } from "../../core/digest.ts";
import { isOfKind } from "../../core/reasons/index.ts";
import { type ChecksStatus, describeScores, type Verdicts } from "../../core/resource/checks.ts";
import type { HistoryEntry } from "../../core/resource/history.ts";
import { ANNOTATIONS } from "../../core/resource/names.ts";
import {
  type Condition,
  conditionOf,
  type PromotedBundle,
  type Revision,
  type Status,
} from "../../core/resource/schema.ts";
import { withHoldup } from "../../core/sandbox/elastic-pool.ts";
import { cachePath } from "../../core/sandbox/paths.ts";
import type { Finding } from "../registry/source-probe.ts";
import type { Decision, Observation } from "./decide.ts";
import type { Misfit } from "./misfits.ts";
import type { Unadmitted } from "./unadmitted.ts";
import { isUndecided } from "./undecided.ts";
import type { Problem } from "./verifier.ts";

const MAX_FAILURES = 20;

export interface StatusFacts {
  observation: Observation;
  decision: Decision;
  /** The newest revision in the history, even if its blob is lost: nothing falls back in silence. */
  current: string | undefined;
  revisions: Revision[];
  unadmitted: Unadmitted;
  checks: ChecksStatus | undefined;
  /** What the history has on the wanted revision. */
  verdicts: Verdicts | undefined;
  misfits: Misfit[];
  restorable: Finding | undefined;
  evictionPolicy: string | undefined;
  roundStartedAt: number;
}

type Draft = Pick<Condition, "type" | "status" | "reason" | "message">;

export function describeStatus(bundle: PromotedBundle, facts: StatusFacts): Status {
  const { observation, decision, current, revisions } = facts;
  const { annotations = {}, generation } = bundle.metadata;
  const total = observation.pods.length;
  const drafts = [
    ...readiness(decision.blocker, readyDraft(bundle, facts)),
    verifiedDraft(facts),
    ...(facts.restorable ? [{ type: "Restorable", ...facts.restorable }] : []),
    ...checkedDraft(bundle, facts),
    isolatedDraft(bundle, observation),
    ...cacheFullDraft(facts.misfits),
  ];
  return {
    observedGeneration: generation,
    conditions: stamp(bundle, drafts, observation.now),
    digest: current,
    shortDigest: current && shortDigest(current),
    path: current && cachePath(current),
    pods: {
      warm: decision.warm,
      total,
      summary: `${decision.warm}/${total}`,
      failures: decision.failures.slice(0, MAX_FAILURES),
    },
    revisions: revisions.map(listed),
    pending: facts.unadmitted.pending,
    candidates: facts.unadmitted.candidates,
    checks: facts.checks,
    lastHandledPushAt: annotations[ANNOTATIONS.pushedAt],
    lastHandledReconcileAt: roundIsDone(facts)
      ? annotations[ANNOTATIONS.reconcileAt]
      : bundle.status?.lastHandledReconcileAt,
  };
}

/** A suspended resource keeps its status, and stays Ready only if that is true of its spec. */
export function describeSuspended(
  bundle: PromotedBundle,
  revisions: Revision[],
  isCurrent: boolean,
): Status {
  const { status, metadata } = bundle;
  const message = "Suspended: the operator leaves this resource as it is.";
  const stillReady = isCurrent && conditionOf(status, "Ready")?.status === "True";
  const drafts = [
    ...readiness(stillReady ? undefined : { reason: "Suspended", message }, {
      reason: "Suspended",
      message,
    }),
    ...(status?.conditions ?? []).filter(({ type }) =>
      ["Verified", "Checked", "Restorable", "Isolated"].includes(type),
    ),
  ];
  return {
    ...status,
    observedGeneration: metadata.generation,
    conditions: stamp(bundle, drafts, Date.now()),
    revisions: revisions.map(listed),
    lastHandledPushAt: metadata.annotations?.[ANNOTATIONS.pushedAt],
  };
}

/** Leaves out what else a history entry has. */
function listed(entry: Revision & Pick<HistoryEntry, "source">): Revision {
  const { digest, manifestDigest, cacheDigest, pool, readyAt, source } = entry;
  const repository = source && { repository: source.oci.repository };
  return { digest, manifestDigest, cacheDigest, pool, readyAt, ...repository };
}

/** Whether the store and every pod that can be have been checked in this round. */
function roundIsDone({ observation, decision, roundStartedAt }: StatusFacts): boolean {
  const waits = observation.pods.some(
    ({ warmth }) => warmth.state === "warm" && warmth.checkedAt < roundStartedAt,
  );
  if (observation.problem) return !isUndecided(observation.problem);
  return !waits && decision.pending.length === 0;
}

/** As kstatus expects, Reconciling and Stalled are present only while they are true. */
function readiness(
  blocker: Problem | undefined,
  ready: Pick<Draft, "reason" | "message">,
): Draft[] {
  if (!blocker) return [{ type: "Ready", status: "True", ...ready }];
  const type = isOfKind(blocker.reason, "stalled", "blob_unusable", "check_failed")
    ? "Stalled"
    : "Reconciling";
  return [
    { type: "Ready", status: "False", ...blocker },
    { type, status: "True", ...blocker },
  ];
}

function readyDraft({ spec }: PromotedBundle, { observation, decision }: StatusFacts) {
  if (observation.digest !== spec.digest) {
    const message = `Rolled back by annotation; the spec asks for ${shortDigest(spec.digest)}.`;
    return { reason: "RolledBack", message };
  }
  const { openCheck } = decision;
  const { elastic } = observation;
  if (elastic && decision.warm === 0 && openCheck?.reason !== "StartFailed") {
    const message = `Verified. The pool "${spec.pool}" starts and warms pods as leaves need them.`;
    return { reason: "PoolAsleep", message: withHoldup(message, elastic.holdup) };
  }
  if (openCheck?.reason === "StartFailed") {
    return { reason: "Warm", message: `Verified and warm, but ${openCheck.message}` };
  }
  const failed = decision.failures.length;
  const except = failed > 0 ? `, except in ${failed} ${failed === 1 ? "pod" : "pods"}` : "";
  return { reason: "Warm", message: `Verified and warm${except}.` };
}

function verifiedDraft({ observation: { problem }, evictionPolicy }: StatusFacts): Draft {
  const type = "Verified";
  if (problem)
    return {
      type,
      status: isUndecided(problem) ? "Unknown" : "False",
      ...problem,
    };
  if (evictionPolicy) {
    const message = `The blob is sound, but Redis may drop it: maxmemory-policy is ${evictionPolicy}.`;
    return { type, status: "True", reason: "StoreEvicts", message };
  }
  return {
    type,
    status: "True",
    reason: "Verified",
    message: "The blob matches the digest and the lockfile.",
  };
}

/** Absent for a revision that has nothing to check. */
function checkedDraft(bundle: PromotedBundle, facts: StatusFacts): Draft[] {
  const type = "Checked";
  const { checks, digest, problem, listedAs, isCandidate } = facts.observation;
  const { openCheck } = facts.decision;
  const name = shortDigest(digest);
  if (!checks) {
    const last = conditionOf(bundle.status, type);
    return last && listedAs && isUndecided(problem) ? [last] : [];
  }
  if (checks.isSkipped) {
    const message = `${name} is let through without its checks.`;
    return [{ type, status: "Unknown", reason: "ChecksSkipped", message }];
  }
  if (openCheck) {
    const status = isOfKind(openCheck.reason, "check_failed") ? "False" : "Unknown";
    return [{ type, status, ...openCheck }];
  }
  if (isCandidate && checks.evals) {
    const message = `The cases of ${name} run when it is accepted.`;
    return [{ type, status: "Unknown", reason: "Candidate", message }];
  }
  const scores = facts.verdicts?.evals;
  if (!checks.start && !checks.evals && !scores) return [];
  const message = scores ? `${name} passed ${describeScores(scores)}.` : `${name} starts.`;
  return [{ type, status: "True", reason: "Passed", message }];
}

function isolatedDraft({ status }: PromotedBundle, { pods, elastic }: Observation): Draft {
  const type = "Isolated";
  const last = conditionOf(status, type);
  if (pods.length === 0 && elastic && last) return last;
  if (pods.length === 0)
    return { type, status: "Unknown", reason: "PoolEmpty", message: "The pool has no ready pod." };
  return pods.every((pod) => pod.isolated)
    ? {
        type,
        status: "True",
        reason: "ReadOnlyCache",
        message: "Leaves cannot write to the cache.",
      }
    : { type, status: "False", reason: "SharedCache", message: "Leaves can write to the cache." };
}

/** Present only while it is true. */
function cacheFullDraft(misfits: Misfit[]): Draft[] {
  const [first] = misfits;
  if (!first) return [];
  const digests = [...new Set(misfits.map(({ digest }) => shortDigest(digest)))];
  const pods = new Set(misfits.map(({ pod }) => pod)).size;
  const where = pods === 1 ? "1 pod has" : `${pods} pods have`;
  const what = digests.slice(0, 10).join(", ") + (digests.length > 10 ? " and more" : "");
  const message = `${where} no room for ${what}. ${first.pod}: ${first.message}`;
  return [{ type: "CacheFull", status: "True", reason: first.reason, message }];
}

function stamp(bundle: PromotedBundle, drafts: Draft[], now: number): Condition[] {
  return drafts.map((draft) => {
    const previous = conditionOf(bundle.status, draft.type);
    return {
      ...draft,
      message: draft.message.slice(0, 1024).toWellFormed(),
      observedGeneration: bundle.metadata.generation,
      lastTransitionTime:
        previous?.status === draft.status ? previous.lastTransitionTime : timestamp(now),
    };
  });
}

/** To the second, as Kubernetes writes times. */
export function timestamp(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, "Z");
}
