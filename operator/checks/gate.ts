import { shortDigest } from "../../core/digest.ts";
import {
  type EvalsRecord,
  type StartRecord,
  scoresOf,
  type Verdicts,
} from "../../core/resource/checks.ts";
import type { Problem } from "../revisions/verifier.ts";

export type StepName = "start" | "evals";

interface Activity {
  isRunning: boolean;
  /** Set while the step is due, and nothing of it is at work. */
  waitingFor?: string;
}

/** Where a revision's checks stand. A step that it does not need is absent. */
export interface CheckStates {
  isSkipped: boolean;
  start?: StartRecord & Activity;
  evals?: EvalsRecord & Activity;
}

export interface GateFacts {
  digest: string;
  /** Absent while the revision is not verified, since its bundle says which checks it has. */
  checks: CheckStates | undefined;
  /** Whether the spec holds it back until someone accepts it. */
  isCandidate: boolean;
  /** Whether its place in the history spares it the checks. */
  wasAdmitted: boolean;
}

export interface Gate {
  /** The check that has failed, or has no verdict yet. */
  open: Problem | undefined;
  /** Why the checks, or the wait for `promote accept`, keep the revision from becoming current. */
  blocker: Problem | undefined;
  /** The steps that should run, once the harness may run the revision. */
  due: StepName[];
  /** Whether it is a candidate that leaves may name. */
  isOffered: boolean;
}

/** The checks' part of the decision, as a pure function. */
export function judgeChecks({ digest, checks, isCandidate, wasAdmitted }: GateFacts): Gate {
  const { start } = checks ?? {};
  // A candidate costs no model call.
  const evals = isCandidate ? undefined : checks?.evals;
  const open = findOpen(shortDigest(digest), start, evals);
  const hasStarted = !start || start.state === "passed";
  const due: StepName[] = [];
  if (start?.state === "pending") due.push("start");
  // Cases that have begun go on while a change of the pool has the start checked again.
  const mayGoOn = evals?.isRunning && start?.state === "pending";
  if (evals?.state === "pending" && (hasStarted || mayGoOn)) due.push("evals");
  // What has been admitted stays so, which makes a rollback immediate.
  const unpassed = wasAdmitted ? undefined : open;
  const message = `${shortDigest(digest)} is a candidate, and waits for \`promote accept\`.`;
  return {
    open,
    blocker: unpassed ?? (isCandidate ? { reason: "Candidate", message } : undefined),
    due: evals?.state === "failed" ? [] : due,
    isOffered: isCandidate && !wasAdmitted && hasStarted,
  };
}

/** What the history keeps of the checks of a revision that is being admitted. */
export function verdictsOf({ isSkipped, start, evals }: CheckStates): Verdicts | undefined {
  if (isSkipped) return { skipped: true };
  if (!start && !evals) return undefined;
  return { started: start && true, evals: evals && scoresOf(evals) };
}

function findOpen(
  name: string,
  start: CheckStates["start"],
  evals: CheckStates["evals"],
): Problem | undefined {
  if (start?.state === "failed") {
    return { reason: "StartFailed", message: `${name} does not start. ${start.message}` };
  }
  if (evals?.state === "failed") {
    return { reason: "EvalsFailed", message: `${name} failed its evals: ${evals.message}` };
  }
  if (start?.state === "pending") return underWay(`Checking that ${name} starts.`, start);
  if (evals?.state !== "pending") return undefined;
  return underWay(`Checking ${name}: ${evals.cases.length} of ${evals.total} cases done.`, evals);
}

function underWay(progress: string, { waitingFor }: Activity): Problem {
  return waitingFor
    ? { reason: "ChecksWaiting", message: `${progress} ${waitingFor}` }
    : { reason: "Checking", message: progress };
}
