import { hasKind, hasReason, PromoteError } from "../../core/error.ts";
import { type Grade, gradeOf, type Verdict } from "../../core/evals/grade.ts";
import type { Judge, RunningLeaf, Turn } from "../leaf/runtime.ts";
import type { Evidence } from "./evidence.ts";
import { applyGrader } from "./graders.ts";
import type { LoadedCase } from "./load-case.ts";
import { Trace } from "./trace.ts";
import { filesCreatedSince, listFiles, runScaffold, stopProcesses } from "./workspace.ts";

/** A turn that may give a grade. It gives none if the run shows nothing about the bundle. */
export type GradedTurn = (leaf: RunningLeaf & { grade(grade: Grade): void }) => Promise<string>;

export function runCase(evalCase: LoadedCase, turn: Turn, judge: Judge): GradedTurn {
  return async (leaf) => {
    const { workspace } = leaf;
    const trace = new Trace();
    let before: Set<string>;
    let ending: Ending;
    try {
      await runScaffold(workspace, evalCase);
      before = new Set(await listFiles(workspace));
      ending = await runAgent(leaf, turn, trace, evalCase.timeoutSeconds);
    } catch (error) {
      if (hasKind(error, "failed")) leaf.grade(gradeOf([], trace.turns, error.message));
      throw error;
    }
    const { text: lastMessage, limit } = ending;
    const created = await filesCreatedSince(workspace, before);
    const verdicts = await applyGraders(evalCase, { leaf, lastMessage, trace, created }, judge);
    leaf.grade(gradeOf(verdicts, trace.turns, limit?.message));
    if (limit) throw limit;
    return lastMessage;
  };
}

interface Ending {
  text: string;
  /** As in Claude Code, a run that reaches a limit of its case is graded on what it has done. */
  limit?: PromoteError;
}

async function runAgent(
  leaf: RunningLeaf,
  turn: Turn,
  trace: Trace,
  seconds: number,
): Promise<Ending> {
  const stop = new AbortController();
  const signal = AbortSignal.any([leaf.signal, stop.signal]);
  const deadline = setTimeout(() => {
    stop.abort(lateness(trace, seconds));
    // The workspace stays open for the graders, so a tool that runs has to be ended.
    stopProcesses(leaf.workspace).catch(() => {});
  }, seconds * 1000);
  let ending: Ending;
  try {
    ending = { text: await turn({ ...leaf, signal, trace: (message) => trace.add(message) }) };
  } catch (thrown) {
    const error = signal.reason ?? thrown;
    if (!isOwnLimit(error)) throw error;
    leaf.signal.throwIfAborted();
    ending = { text: trace.lastText, limit: error };
  } finally {
    clearTimeout(deadline);
  }
  if (trace.modelFailure) throw new PromoteError("model_error", trace.modelFailure);
  return ending;
}

/** Of all that cuts a leaf short, only these come from the case or the bundle. */
function isOwnLimit(error: unknown): error is PromoteError {
  return (
    hasReason(error, "max_turns") ||
    hasReason(error, "timed_out") ||
    hasReason(error, "stopped_by_hook")
  );
}

/** A run whose time went on a model that failed, or kept silent, is not to blame. */
function lateness(trace: Trace, seconds: number): PromoteError {
  const message = `The run passed its timeout_seconds of ${seconds}`;
  if (trace.hasRetried)
    return new PromoteError("model_error", `${message}, as model calls failed.`);
  if (trace.silentSeconds <= seconds / 2) return new PromoteError("timed_out", `${message}.`);
  return new PromoteError("model_error", `${message}, most of them waiting for one answer.`);
}

/** All at once, and each to its end, so that no judge's call goes unmetered. */
async function applyGraders(
  evalCase: LoadedCase,
  evidence: Evidence,
  judge: Judge,
): Promise<Verdict[]> {
  const pending = evalCase.graders.map((grader) => applyGrader(grader, evidence, evalCase, judge));
  await Promise.allSettled(pending);
  const verdicts = await Promise.all(pending);
  for (const { name, passed, explanation } of verdicts) {
    const message = `The grader ${name} ${passed ? "passed" : "failed"}: ${explanation}`;
    evidence.leaf.emit({ type: "notice", message });
  }
  return verdicts;
}
