import { digestOf, shortDigest } from "../../core/digest.ts";
import { GATE_PREFIX } from "../../core/leaf/envelope.ts";
import {
  type ChecksStatus,
  DEFAULT_CHECK_COST_USD,
  DEFAULT_THRESHOLD,
  type EvalsRecord,
  type StartRecord,
} from "../../core/resource/checks.ts";
import type { HistoryEntry } from "../../core/resource/history.ts";
import { ANNOTATIONS } from "../../core/resource/names.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import type { Placement } from "../../core/store/pins.ts";
import { timestamp } from "../revisions/status.ts";
import type { Verified } from "../revisions/verifier.ts";
import type { World } from "../world.ts";
import { attemptCases, attemptStart } from "./attempts.ts";
import type { CheckStates, StepName } from "./gate.ts";
import { type Attempt, cancelLeaves, Job } from "./job.ts";

/** `activeAt` is rounded to this, since each change of it is a write. */
const HEARTBEAT_MS = 10_000;

/** The revision that should be checked. */
export interface Subject {
  bundle: PromotedBundle;
  target: Placement;
  verified: Verified;
  /** Its place in the history, if that spares it the checks. */
  admitted: HistoryEntry | undefined;
  pool: {
    /** That of each ready pod. */
    environments: string[];
    /** The hash of the pod template, if the pool is elastic. */
    template: string | undefined;
  };
}

interface Step {
  record: StartRecord | EvalsRecord;
  attempt: Attempt;
}

/**
 * One resource's checks. Their verdicts are kept in status, and their leaves are named by what they
 * check, so an operator that takes over goes on where the last one stopped.
 */
export class Checks {
  readonly #world: World;
  readonly #onChange: () => void;
  readonly #closed = new AbortController();
  #records: ChecksStatus | undefined;
  #steps: Partial<Record<StepName, Step>> = {};
  /** By the id of their record. */
  readonly #jobs = new Map<string, Job>();
  /** The checks that may have open leaves, by the start of those leaves' ids. */
  #open: string[];

  constructor(world: World, { status }: PromotedBundle, onChange: () => void) {
    this.#world = world;
    this.#onChange = onChange;
    this.#records = structuredClone(status?.checks);
    const { start, evals } = this.#records ?? {};
    this.#open = [start, evals].flatMap((record) =>
      record?.state === "pending" ? record.leaves : [],
    );
  }

  /** Drops the verdicts that no longer hold for the subject, and says where its checks stand. */
  observe(subject: Subject): CheckStates {
    const { bundle, target, verified, admitted } = subject;
    const { annotations = {} } = bundle.metadata;
    const hasChecks = verified.startKey !== undefined || verified.cases.length > 0;
    const isSkipped = admitted
      ? admitted.checks?.skipped === true
      : hasChecks && annotations[ANNOTATIONS.skipChecks] === target.digest;
    if (!hasChecks || isSkipped) {
      this.#records = undefined;
      this.#steps = {};
      return { isSkipped };
    }
    // Only a new value asks for a retry. An apply that removes the annotation does not.
    const retry = annotations[ANNOTATIONS.retryChecksAt] ?? this.#records?.lastHandledRetryAt;
    const start = this.#startStep(subject, retry);
    const evals = admitted ? undefined : this.#evalsStep(subject, retry);
    const earlier = this.#records?.digest === target.digest ? this.#records.evals : undefined;
    this.#steps = { start, evals };
    this.#records = {
      digest: target.digest,
      start: start?.record,
      evals: evals?.record ?? (earlier?.state === "passed" ? earlier : undefined),
      lastHandledRetryAt: retry,
    };
    return { isSkipped, start: this.#stateOf(start?.record), evals: this.#stateOf(evals?.record) };
  }

  /** Has these steps of the last subject run, and cancels whatever else does. */
  run(names: StepName[]): void {
    const steps = names.flatMap((name) => this.#steps[name] ?? []);
    const unwanted = [...this.#jobs].filter(([id]) => !steps.some((step) => step.record.id === id));
    for (const [id, job] of unwanted) {
      job.stop();
      this.#jobs.delete(id);
    }
    for (const { record, attempt } of steps) {
      if (this.#jobs.has(record.id) || this.#closed.signal.aborted) continue;
      this.#jobs.set(record.id, new Job(this.#world, attempt, this.#onChange));
    }
    const open = steps.map(({ record }) => record.leaves);
    const passed = Object.values(this.#steps).flatMap((step) =>
      step?.record.state === "passed" ? step.record.leaves : [],
    );
    for (const prefix of this.#open.filter((each) => ![...open, ...passed].includes(each))) {
      // A leaf that is being submitted must be in before it can be found.
      void Promise.all(unwanted.map(([, job]) => job.ended)).then(() =>
        cancelLeaves(this.#world, prefix, this.#closed.signal),
      );
    }
    this.#open = open;
  }

  retryNow(): void {
    for (const job of this.#jobs.values()) job.retryNow();
  }

  /** A copy, since the jobs go on writing into the records. */
  describe(): ChecksStatus | undefined {
    if (!this.#records) return undefined;
    const times = [...this.#jobs.values()].map(({ activeAt }) => activeAt);
    const beat = Math.floor(Math.max(...times) / HEARTBEAT_MS) * HEARTBEAT_MS;
    const activeAt = times.length > 0 ? timestamp(beat) : undefined;
    return { ...structuredClone(this.#records), activeAt };
  }

  /** Leaves the leaves running, for the next operator to take up. */
  close(): void {
    this.#closed.abort();
    for (const job of this.#jobs.values()) job.stop();
  }

  #startStep({ bundle, target, verified, pool }: Subject, retry?: string) {
    if (verified.startKey === undefined) return undefined;
    const { name, uid, annotations } = bundle.metadata;
    const last = this.#records?.start;
    const environment = environmentOf(pool, last?.environment);
    const key = hashOf(verified.startKey, target.pool, environment, retry);
    // It costs nothing, so each push tries a failed one again.
    const id = hashOf(uid, key, target.digest, annotations?.[ANNOTATIONS.pushedAt]);
    const stands = last && (last.id === id || (last.key === key && last.state === "passed"));
    const record: StartRecord = stands
      ? last
      : { id, leaves: `${GATE_PREFIX}${name}/${id}`, state: "pending", key, environment };
    return { record, attempt: attemptStart(record, target) };
  }

  #evalsStep({ bundle, target, verified: { cases } }: Subject, retry?: string) {
    if (cases.length === 0) return undefined;
    const { name, uid } = bundle.metadata;
    const {
      threshold = DEFAULT_THRESHOLD,
      maxCostUsd = DEFAULT_CHECK_COST_USD,
      runs,
    } = bundle.spec.checks ?? {};
    // Other settings judge the same leaves again, and pay only for runs that are new.
    const leaves = `${GATE_PREFIX}${name}/${hashOf(uid, target.digest, target.pool, retry)}`;
    const id = hashOf(leaves, threshold, maxCostUsd, runs);
    const last = this.#records?.evals;
    const record: EvalsRecord =
      last?.id === id ? last : { id, leaves, state: "pending", total: cases.length, cases: [] };
    const options = { cases, threshold, maxCostUsd, runs, onCase: this.#onChange };
    return { record, attempt: attemptCases(record, target, options) };
  }

  #stateOf<Record extends Step["record"]>(record: Record | undefined) {
    if (!record) return undefined;
    const job = this.#jobs.get(record.id);
    return { ...structuredClone(record), isRunning: Boolean(job), waitingFor: job?.waitingFor };
  }
}

/**
 * A pool that has no pod has not changed, unless it is elastic and has a new template. Then the
 * check is due, and its leaf starts a pod.
 */
function environmentOf({ environments, template }: Subject["pool"], last: string | undefined) {
  const suffix = template ? `-${template}` : "";
  if (environments.length === 0 && last?.endsWith(suffix)) return last;
  return hashOf([...new Set(environments)].sort()) + suffix;
}

function hashOf(...values: unknown[]): string {
  return shortDigest(digestOf(JSON.stringify(values)));
}
