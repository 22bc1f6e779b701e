import { setMaxListeners } from "node:events";
import pLimit from "p-limit";
import type { EvalCaseRef } from "../bundle/manifest.ts";
import { digestOf, shortDigest } from "../digest.ts";
import { PromoteError } from "../error.ts";
import { formatCost } from "../format-cost.ts";
import type { HarnessClient } from "../leaf/client.ts";
import type { LeafEnvelope } from "../leaf/envelope.ts";
import { hasEnded, type LeafResult } from "../leaf/result.ts";
import { RAISE_LIMIT_OF_CASES } from "../leaf/spending-limits.ts";
import { isOfKind } from "../reasons/index.ts";
import type { Grade } from "./grade.ts";
import {
  type CaseReport,
  type RunReport,
  reportCase,
  type SuiteReport,
  totalCost,
} from "./report.ts";

export type SuiteHarness = Pick<HarnessClient, "submit" | "status" | "wait" | "cancel">;

export interface SuiteOptions {
  configRef: string;
  pool?: string;
  /** `manifest.evals`, or some of it. */
  cases: Pick<EvalCaseRef, "name" | "runs">[];
  /** The digest that has the cases, if that is not `configRef`. */
  casesFrom?: string;
  /** For every case, in place of its own. */
  model?: string;
  /**
   * Starts each leaf's sessionId, with at most 100 characters. A second call with the same prefix
   * takes up the leaves of the first, and runs again only those that ended without a grade.
   */
  idPrefix: string;
  /** For every case, in place of its own number. */
  runs?: number;
  /** The score that each case must reach. Defaults to 1. */
  threshold?: number;
  /** For all the leaves of `idPrefix`. The harness holds them to it, call by call. */
  maxCostUsd?: number;
  /** How many leaves may be queued or running at once. */
  concurrency?: number;
  /** Ends the wait, and leaves the leaves running for a later call to take up. */
  signal?: AbortSignal;
  /** Ends the wait, and cancels the leaves. */
  cancel?: AbortSignal;
  onCase?(report: CaseReport): void;
}

/** Enough to fill a pool, and few enough that other leaves do not queue behind a whole suite. */
const DEFAULT_CONCURRENCY = 100;
/** How often one call replaces a run's leaf that has lost its pod or its harness. */
const MAX_LOSSES = 2;
const CANCEL_MS = 5000;

/**
 * Runs the cases as leaves. An outage, a refusal or a signal is not thrown: the report then has the
 * cases that did finish, and is `undecided` unless one of those failed.
 */
export function runSuite(harness: SuiteHarness, options: SuiteOptions): Promise<SuiteReport> {
  return new SuiteRun(harness, options).report();
}

class SuiteRun {
  readonly #harness: SuiteHarness;
  readonly #options: SuiteOptions;
  readonly #overspent = new AbortController();
  readonly #stopping = new AbortController();
  readonly #cancelling: AbortSignal;
  readonly #leaving: AbortSignal;
  readonly #leavingOrStopping: AbortSignal;
  readonly #costs: { costUsd: number | null }[] = [];
  /** Once it is set no leaf starts. Those that run may still finish. */
  #stopped?: SuiteReport["stopped"];

  constructor(harness: SuiteHarness, options: SuiteOptions) {
    const anyOf = (...signals: (AbortSignal | undefined)[]) =>
      AbortSignal.any(signals.filter((signal) => signal !== undefined));
    this.#harness = harness;
    this.#options = options;
    this.#cancelling = anyOf(options.cancel, this.#overspent.signal);
    this.#leaving = anyOf(this.#cancelling, options.signal);
    this.#leavingOrStopping = anyOf(this.#leaving, this.#stopping.signal);
    setMaxListeners(0, this.#leaving, this.#leavingOrStopping);
  }

  async report(): Promise<SuiteReport> {
    const { cases: wanted, runs, threshold = 1, concurrency, onCase } = this.#options;
    if (wanted.length === 0) throw new TypeError("A suite without cases has no verdict.");
    const limit = pLimit(concurrency ?? DEFAULT_CONCURRENCY);
    const reports = await Promise.all(
      wanted.map(async ({ name, runs: own }) => {
        const numbers = Array.from({ length: runs ?? own }, (_, index) => index + 1);
        const ended = await limit.map(numbers, (number) => this.#run(name, number));
        if (!ended.every((run) => run !== undefined)) return undefined;
        const report = reportCase(name, ended, threshold);
        onCase?.(report);
        return report;
      }),
    );
    const cases = reports.filter((report) => report !== undefined);
    const unfinished = wanted.filter((_, index) => !reports[index]).map(({ name }) => name);
    const isWhole = unfinished.length === 0;
    const unlessFailed = isWhole ? "passed" : "undecided";
    return {
      verdict: cases.some(({ passed }) => !passed) ? "failed" : unlessFailed,
      cases,
      unfinished,
      stopped: isWhole ? undefined : (this.#stopped ?? STOPPED_BY_CALLER),
      costUsd: totalCost(this.#costs),
    };
  }

  /** Goes through the leaves that this run has had, to the first that has or may get a grade. */
  async #run(name: string, number: number): Promise<RunReport | undefined> {
    try {
      for (let attempt = 1, losses = 0; !this.#stopped && !this.#leaving.aborted; attempt++) {
        const { result, isOld } = await this.#finish(this.#envelope(name, number, attempt));
        this.#charge(result);
        if (result.grade) return reportRun(result, result.grade);
        const { reason = "harness_error", message = "The leaf ended without a grade." } = result;
        if (isOld || (isOfKind(reason, "lost") && ++losses <= MAX_LOSSES)) continue;
        this.#stop(reason, `${name}: ${message}`);
      }
    } catch (error) {
      if (this.#leaving.aborted) return undefined;
      if (!(error instanceof PromoteError)) throw error;
      this.#stop(error.code, describeError(error));
    }
    return undefined;
  }

  async #finish(envelope: LeafEnvelope): Promise<{ result: LeafResult; isOld: boolean }> {
    const { sessionId } = envelope;
    const submitted = await this.#harness.submit(envelope);
    if (hasEnded(submitted)) return { result: submitted, isOld: true };
    try {
      return { result: await this.#waitFor(envelope), isOld: false };
    } catch (error) {
      if (this.#cancelling.aborted) await this.#cancel(sessionId);
      throw error;
    }
  }

  /** After a stop, a leaf that is still queued would only meet the same outage, and delay the report. */
  async #waitFor(envelope: LeafEnvelope): Promise<LeafResult> {
    const { sessionId } = envelope;
    try {
      this.#leavingOrStopping.throwIfAborted();
      return await this.#harness.wait(sessionId, this.#leavingOrStopping);
    } catch (error) {
      if (this.#leaving.aborted || !this.#stopping.signal.aborted) throw error;
    }
    if (isOfKind(this.#stopped?.reason, "unreachable")) throw this.#stopping.signal.reason;
    const { status } = await this.#harness.status(sessionId);
    if (status === "queued") await this.#harness.cancel(sessionId);
    this.#leaving.throwIfAborted();
    return this.#harness.wait(sessionId, this.#leaving);
  }

  async #cancel(sessionId: string): Promise<void> {
    try {
      const { usage } = await this.#harness.cancel(sessionId, AbortSignal.timeout(CANCEL_MS));
      this.#costs.push(usage);
    } catch {
      const message = `Leaves such as ${sessionId} could not be cancelled, and may still run.`;
      this.#stop("harness_unreachable", message);
    }
  }

  #stop(reason: string, message: string): void {
    this.#stopped ??= { reason, message };
    this.#stopping.abort(new PromoteError("cancelled", message));
  }

  #envelope(name: string, number: number, attempt: number): LeafEnvelope {
    const { idPrefix, configRef, pool, casesFrom, model, maxCostUsd } = this.#options;
    const again = attempt > 1 ? `.${attempt}` : "";
    const sessionId = `${idPrefix}/${spelledForId(name)}/${number}${again}`;
    const limit = { run: idPrefix, maxRunCostUsd: maxCostUsd };
    return {
      sessionId,
      kind: "prompt",
      configRef,
      pool,
      evalCase: name,
      casesFrom,
      model,
      ...limit,
    };
  }

  /** The harness stops a leaf only at its next call. This also ends those that are queued or in a tool. */
  #charge({ usage }: LeafResult): void {
    const { maxCostUsd = Infinity } = this.#options;
    this.#costs.push(usage);
    const spent = this.#costs.reduce((sum, { costUsd }) => sum + (costUsd ?? 0), 0);
    if (spent < maxCostUsd) return;
    const message = `The cases have cost ${formatCost(spent)}, and their limit is ${formatCost(maxCostUsd)}.`;
    this.#overspent.abort();
    this.#stop("cost_limit", `${message} ${RAISE_LIMIT_OF_CASES}`);
  }
}

const STOPPED_BY_CALLER = { reason: "cancelled", message: "The cases were stopped." };

function describeError({ code, message, hint }: PromoteError): string {
  if (isOfKind(code, "unreachable")) return `${message} Leaves that it has may still run.`;
  // Only the harness knows which limit it was.
  return code === "cost_limit" ? `${message} ${hint}` : message;
}

function reportRun(result: LeafResult, grade: Grade): RunReport {
  const { sessionId, usage, queuedAt, startedAt = queuedAt, endedAt = startedAt } = result;
  const seconds = (Date.parse(endedAt) - Date.parse(startedAt)) / 1000;
  return { sessionId, ...grade, costUsd: usage.costUsd, seconds };
}

/** A case may have any name. Where a sessionId cannot hold it, a hash keeps two names apart. */
function spelledForId(name: string): string {
  const plain = name.replace(/[^\w.-]+/g, "-").slice(0, 60);
  return plain === name ? name : `${plain}@${shortDigest(digestOf(name))}`;
}
