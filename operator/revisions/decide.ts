import { MiB } from "../../core/bundle/limits.ts";
import { shortDigest } from "../../core/digest.ts";
import { isOfKind } from "../../core/reasons/index.ts";
import type { PodFailure, Spec } from "../../core/resource/schema.ts";
import { withHoldup } from "../../core/sandbox/elastic-pool.ts";
import { type Gate, type GateFacts, judgeChecks, type StepName } from "../checks/gate.ts";
import type { Warmth } from "../pods/pod-keeper.ts";
import type { ElasticPool } from "../pools/pool-watch.ts";
import { isUndecided } from "./undecided.ts";
import type { Problem } from "./verifier.ts";

/** After this long a pod that is not warm has failed its attempt, so that it blocks nothing. */
const ATTEMPT_MS = 30_000;
/** The slowest copy that is waited for on top of that, while too few pods are warm without it. */
const BYTES_PER_SECOND = MiB;

export interface PodView {
  name: string;
  isolated: boolean;
  warmth: Warmth;
  /** When the pod's attempt at this digest began. */
  since: number;
}

export interface Observation extends GateFacts {
  spec: Pick<Spec, "pool" | "minReady">;
  /** The digest that should be current. */
  digest: string;
  /** The size of its copy in a pod. */
  bytes: number;
  /** Why its blob, or its lockfile, cannot be trusted. */
  problem: Problem | undefined;
  /** Whether it is the newest revision in the history. */
  isCurrent: boolean;
  /** Whether status called this digest Ready. */
  wasReady: boolean;
  /** Where status lists it, which is how the harness learns that it may run it. */
  listedAs: "revision" | "pending" | undefined;
  pods: PodView[];
  /** Absent unless the pool is elastic. */
  elastic: ElasticPool | undefined;
  now: number;
}

export interface Decision {
  /** Why the resource is not Ready. */
  blocker: Problem | undefined;
  /** Whether to add the digest to the history now. */
  admit: boolean;
  /** Whether it is warm, and held back by its checks or as a candidate. */
  isPending: boolean;
  /** Whether leaves may name it all the same. */
  isOffered: boolean;
  /** The checks that should be running. Undefined leaves them as they are. */
  checksToRun: StepName[] | undefined;
  /** The check that has failed, or has no verdict yet. */
  openCheck: Problem | undefined;
  /** The ready pods that an elastic pool must have before it can be admitted. */
  podsNeeded: number;
  warm: number;
  failures: PodFailure[];
  /** The pods that are still at their attempt. */
  pending: (PodView & { deadline: number })[];
}

/** Whether a revision is ready: the operator's one judgement, as a pure function. */
export function decide(observation: Observation): Decision {
  const { problem, isCurrent, wasAdmitted, listedAs } = observation;
  const tally = tallyPods(observation);
  const cold = findBlocker(observation, tally);
  const gate = judgeChecks(observation);
  // Once its checks have begun, a pod that joins or leaves does not stop them.
  const wasPending = listedAs === "pending" && !wasAdmitted;
  const isHeld = !problem && !wasAdmitted && gate.blocker !== undefined;
  const isPending = isUndecided(problem) ? wasPending : isHeld && (!cold || wasPending);
  const blocker = problem ? cold : firstCause(cold, gate, isPending);
  return {
    ...tally,
    blocker,
    admit: !blocker && !isCurrent && !problem,
    isPending,
    isOffered: isPending && !problem && gate.isOffered,
    checksToRun: chooseChecks(observation, gate),
    openCheck: gate.open,
    podsNeeded: problem ? 0 : podsToAwait(observation),
  };
}

function chooseChecks({ problem, listedAs }: Observation, { due }: Gate) {
  if (!listedAs) return [];
  if (!problem) return due;
  return isUndecided(problem) ? undefined : [];
}

/** A failed check says more than the state of the pods, as does any check beside a new pod. */
function firstCause(cold: Problem | undefined, { blocker }: Gate, isPending: boolean) {
  const outranks =
    isOfKind(blocker?.reason, "check_failed") || (isPending && cold?.reason === "Warming");
  return outranks ? blocker : (cold ?? blocker);
}

type Tally = Pick<Decision, "warm" | "failures" | "pending">;

function tallyPods(observation: Observation): Tally {
  const { pods, problem, now } = observation;
  const attemptMs = attemptMsOf(observation);
  const timeout = { reason: "PodTimeout", message: `Not warm after ${attemptMs / 1000} s.` };
  const tally: Tally = { warm: 0, failures: [], pending: [] };
  // A copy is warm only as a copy of something trusted.
  if (problem && !isUndecided(problem)) return tally;
  for (const pod of pods) {
    const { name, warmth, since } = pod;
    if (warmth.state === "warm") tally.warm += 1;
    else if (problem) continue;
    else if (warmth.state === "failed") tally.failures.push({ pod: name, ...warmth.problem });
    else if (now < since + attemptMs) tally.pending.push({ ...pod, deadline: since + attemptMs });
    else tally.failures.push({ pod: name, ...timeout });
  }
  return tally;
}

function attemptMsOf({ spec, pods, bytes }: Observation): number {
  const warm = pods.filter(({ warmth }) => warmth.state === "warm").length;
  if (warm >= neededWarm(spec.minReady, pods.length)) return ATTEMPT_MS;
  return ATTEMPT_MS + Math.floor(bytes / BYTES_PER_SECOND) * 1000;
}

function findBlocker(observation: Observation, tally: Tally): Problem | undefined {
  const { problem, isCurrent, wasReady, pods, elastic } = observation;
  const holds = isCurrent && wasReady;
  // A Redis that is away has not been shown to have lost anything.
  if (problem && !(holds && problem.reason === "StoreUnavailable")) return problem;
  const shortage = findShortage(observation);
  if (shortage || pods.length === 0) return shortage;
  // The first pod of a pool that wakes is as good as warm, until it fails.
  if (elastic && holds && pods.some(({ warmth }) => warmth.state !== "failed")) return undefined;
  // A new operator has yet to look into the pods, which is no reason to think them cold.
  const isChecking = (problem ? pods : tally.pending).some(
    ({ warmth }) => warmth.state === "checking",
  );
  return holds && (isChecking || tally.warm > 0) ? undefined : findCold(observation, tally);
}

function findCold(observation: Observation, tally: Tally): Problem | undefined {
  const { spec, digest, isCurrent, pods, elastic } = observation;
  const { warm, pending, failures } = tally;
  if (pending.length > 0) {
    const waiting = pending.length === 1 ? pending[0]?.name : `${pending.length} pods`;
    return {
      reason: "Warming",
      message: `Warming ${shortDigest(digest)}: waiting for ${waiting}.`,
    };
  }
  const asked = isCurrent ? 1 : neededWarm(spec.minReady, pods.length);
  // An elastic pool does not grow for a revision that has been warm before.
  const needed = elastic ? Math.min(asked, pods.length) : asked;
  if (warm >= needed) return undefined;
  const cause = failures[0] ? ` ${failures[0].pod}: ${failures[0].message}` : "";
  const message = `${warm} of ${pods.length} pods are warm, and ${needed} must be.${cause}`;
  return { reason: "TooFewWarm", message };
}

/** Says so if the pool has too few ready pods, warm or not. */
function findShortage(observation: Observation): Problem | undefined {
  const { spec, digest, pods, elastic } = observation;
  if (pods.length === 0 && (!elastic || elastic.holdup?.isFailure)) {
    const message = `The pool "${spec.pool}" has no ready pod.`;
    return { reason: "PoolEmpty", message: withHoldup(message, elastic?.holdup) };
  }
  const needed = neededWarm(spec.minReady, 1);
  if (!elastic || hasBeenWarm(observation) || pods.length >= needed) return undefined;
  if (needed > elastic.max) {
    const message = `minReady asks for ${needed} pods, and the maxReplicas of the pool "${spec.pool}" is ${elastic.max}.`;
    return { reason: "TooFewWarm", message };
  }
  const what = needed === 1 ? "a pod" : `${needed} pods`;
  const message = `Warming ${shortDigest(digest)}: waiting for the pool "${spec.pool}" to start ${what}.`;
  return { reason: "Warming", message: withHoldup(message, elastic.holdup) };
}

/** Such a revision needs no pod of an elastic pool, so that it stays as it is while that sleeps. */
function hasBeenWarm({ isCurrent, wasAdmitted, listedAs }: Observation): boolean {
  return isCurrent || wasAdmitted || listedAs === "pending";
}

function podsToAwait(observation: Observation): number {
  const { spec, elastic } = observation;
  if (!elastic || hasBeenWarm(observation)) return 0;
  const needed = neededWarm(spec.minReady, 1);
  return needed <= elastic.max ? needed : 0;
}

function neededWarm(minReady: Spec["minReady"], total: number): number {
  if (typeof minReady === "number") return minReady;
  return Math.ceil((Number.parseInt(minReady, 10) * total) / 100);
}
