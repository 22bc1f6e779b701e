import type { EvalCaseRef } from "../../core/bundle/manifest.ts";
import { PromoteError } from "../../core/error.ts";
import { type CaseReport, failureOf } from "../../core/evals/report.ts";
import { formatScore } from "../../core/evals/score.ts";
import { runSuite } from "../../core/evals/suite.ts";
import { hasEnded } from "../../core/leaf/result.ts";
import { isOfKind } from "../../core/reasons/index.ts";
import type {
  CaseRecord,
  CheckSettings,
  EvalsRecord,
  StartRecord,
} from "../../core/resource/checks.ts";
import type { Placement } from "../../core/store/pins.ts";
import { type Attempt, type Outage, outageOf } from "./job.ts";

/** Time for a server that npx or uvx has to install first. */
const START_SECONDS = 300;
/** Status must stay far below etcd's limit, however many cases fail. */
const MAX_CAUSES = 50;
const MAX_CAUSE = 300;
const MAX_MESSAGE = 900;

/** Has the harness load the bundle in a pod, and writes the verdict into `record`. */
export function attemptStart(record: StartRecord, { digest, pool }: Placement): Attempt {
  const leaf = { kind: "prompt", configRef: digest, pool, startCheck: true } as const;
  const attempt: Attempt = async (harness, signal) => {
    for (let number = 1; ; number++) {
      const sessionId = `${record.leaves}/start-${number}`;
      const submitted = await harness.submit({ ...leaf, sessionId, timeoutSeconds: START_SECONDS });
      const result = hasEnded(submitted) ? submitted : await harness.wait(sessionId, signal);
      const { reason = "harness_error", message = "" } = result;
      if (result.status === "responded") return conclude(record, "passed");
      if (isBundlesFault(reason) || reason === "timed_out") {
        return conclude(record, "failed", message);
      }
      // One that had ended before met an earlier outage, and the next number takes its place.
      if (result !== submitted) return { reason, message };
    }
  };
  return (harness, signal) =>
    attempt(harness, signal).catch((error) => concludeIfFinal(record, outageOf(error)));
}

/** Runs the cases, and writes each into `record` as it finishes, and then the verdict. */
export function attemptCases(
  record: EvalsRecord,
  { digest, pool }: Placement,
  options: CheckSettings & { cases: EvalCaseRef[]; onCase(): void },
): Attempt {
  const onCase = (report: CaseReport) => {
    // Each attempt reports again the cases that those before it finished.
    if (record.cases.some(({ name }) => name === report.name)) return;
    const hasRoom = record.cases.filter(({ cause }) => cause).length < MAX_CAUSES;
    record.cases.push(recordOf(report, hasRoom));
    options.onCase();
  };
  return async (harness, signal) => {
    const suite = { ...options, configRef: digest, pool, idPrefix: record.leaves, signal, onCase };
    const { verdict, stopped, costUsd } = await runSuite(harness, suite);
    if (signal.aborted) return stopped;
    record.costUsd = costUsd ?? undefined;
    if (verdict === "passed") return conclude(record, "passed");
    if (verdict === "failed") return conclude(record, "failed", describeFailures(record));
    if (!stopped) throw new PromoteError("harness_error", "The cases ended without a verdict.");
    return concludeIfFinal(record, stopped);
  };
}

function concludeIfFinal(record: StartRecord | EvalsRecord, stopped: Outage): Outage | undefined {
  const isFinal = stopped.reason === "cost_limit" || isBundlesFault(stopped.reason);
  return isFinal ? conclude(record, "failed", stopped.message) : stopped;
}

/** Whatever else ends a leaf says nothing of its bundle, so the check waits and tries again. */
function isBundlesFault(reason: string): boolean {
  // Other refusals are about the harness's settings, or its view of the resource.
  if (isOfKind(reason, "refused"))
    return reason === "requirement_unmet" || reason === "invalid_eval_case";
  return isOfKind(reason, "failed", "blob_unusable") && reason !== "no_sandbox";
}

function conclude(
  record: StartRecord | EvalsRecord,
  state: "passed" | "failed",
  message?: string,
): undefined {
  Object.assign(record, { state, message: message && oneLine(message, MAX_MESSAGE) });
}

function recordOf(report: CaseReport, withCause: boolean): CaseRecord {
  const { name, score, passed } = report;
  const failure = withCause && !passed ? failureOf(report) : undefined;
  const cause = failure && oneLine(failure.cause, MAX_CAUSE);
  return { name, score, passed, cause, sessionId: failure?.sessionId };
}

function describeFailures({ cases, total }: EvalsRecord): string {
  const failed = cases.filter(({ passed }) => !passed);
  const { name, score = 0, cause } = failed[0] ?? {};
  const count = `${failed.length} of ${total} ${total === 1 ? "case" : "cases"}`;
  return `${count}. ${name} scored ${formatScore(score)}: ${cause}`;
}

/** kubectl shows a message only up to its first line break. */
function oneLine(text: string, length: number): string {
  return text.replace(/\s+/g, " ").trim().slice(0, length).toWellFormed();
}
