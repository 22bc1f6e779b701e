import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { formatOtherWork } from "../../core/leaf/other-work.ts";
import { isReason } from "../../core/reasons/index.ts";
import type { AgentState, RunState } from "../../workflow/journal/state.ts";
import {
  describeCounts,
  formatCost,
  formatDuration,
  formatValue,
  stagesOf,
  summarize,
  workTime,
} from "../../workflow/journal/summary.ts";
import type { Outcome } from "../output/print.ts";
import { forStdout, printable, table } from "../output/style.ts";

/** What `workflow run` and `workflow attach` give for a run that has ended. */
export function outcomeOf(run: RunState, error: PromoteError | undefined): Outcome {
  process.stderr.write(describeResume(run));
  const json = {
    ...summarize(run),
    warnings: warningsOf(run),
    result: run.result,
    patch: run.patch,
  };
  return { json, text: describeResult(run), error };
}

/** For a run that another process ran. */
export function errorOf({ status, error }: RunState): PromoteError | undefined {
  if (status === "succeeded") return undefined;
  const { code, message } = error ?? { code: "run_cancelled", message: "The run's process died." };
  return new PromoteError(isReason(code) ? code : "script_failed", message);
}

/** The stages, and a line of totals. */
export function describeProgress(run: RunState): string {
  const { status, agents, costUsd, durationMs } = summarize(run);
  const stages = stagesOf(run).filter(({ name }) => name);
  return table([
    ...stages.map(({ name, counts, costUsd }) => [
      `  ${name}`,
      formatCost(costUsd),
      describeCounts(counts),
    ]),
    [`${status} ${formatDuration(durationMs)}`, formatCost(costUsd), describeCounts(agents)],
  ]);
}

export function describeResult({ result }: RunState): string {
  return result === null ? "" : forStdout(formatValue(result));
}

export function describeResume({ runId, agents }: RunState): string {
  const unfinished = agents.some(({ status }) => status !== "succeeded");
  return unfinished
    ? `To run only what did not succeed: promote workflow run --resume-from ${runId}\n`
    : "";
}

export function describeRun(run: RunState): string {
  const head = [
    ["run", `${run.runId}  ${run.name}`],
    ["script", run.script],
    ["harness", run.digest ? `${run.harness}, bundle ${shortDigest(run.digest)}` : run.harness],
    ["checkout", run.checkout ? `${run.checkout.repoUrl} at ${run.checkout.commit}` : ""],
    ["patch", run.patch ? `promote workflow attach ${run.runId} --patch FILE` : ""],
    ["schedule", run.cluster?.schedule ?? ""],
    ["job", run.cluster ? `${run.cluster.job}, pods so far: ${run.cluster.pods}` : ""],
    ["waiting", run.cluster?.waiting ?? ""],
    ["resumes", run.resumedFrom ?? ""],
    ["error", run.error ? `${run.error.message} [${run.error.code}]` : ""],
  ];
  const agents = run.agents.map((agent) => [
    String(agent.agent),
    agent.stage,
    statusOf(agent),
    formatDuration(workTime(agent, run)),
    formatCost(agent.costUsd),
    agent.label,
  ]);
  const sections = [
    table(head.filter(([, value]) => value)),
    agents.length > 0 && table([["AGENT", "STAGE", "STATUS", "TIME", "COST", "LABEL"], ...agents]),
    describeProgress(run),
    warningsOf(run)
      .map((warning) => printable(`warning: ${warning}`))
      .join("\n"),
    describeResult(run),
  ];
  return sections.filter(Boolean).join("\n\n");
}

export function describeAgent(agent: AgentState, run: RunState): string {
  const rows = [
    ["agent", `${agent.agent}  ${agent.label}`],
    ["status", statusOf(agent)],
    ["harness", [agent.harness, agent.model, agent.childId].filter(Boolean).join("  ")],
    ["spent", `${formatDuration(workTime(agent, run))}  ${formatCost(agent.costUsd)}`],
    ["prompt", agent.entry ? `/${agent.entry} ${agent.prompt}` : agent.prompt],
    ...agent.attempts.flatMap(({ error, text = "", denied = [] }, index) => [
      [`attempt ${index + 1}`, error ? `${error.message}\n${text}`.trim() : ""],
      ["denied", denied.join("\n")],
    ]),
    ["error", agent.attempts.at(-1)?.error ? "" : (agent.error?.message ?? "")],
    ["result", formatValue(agent.result)],
    ["findings", agent.findings?.length ? formatValue(agent.findings) : ""],
    ["patch", agent.patch ?? ""],
    ["other work", formatOtherWork(agent.otherWork)],
  ];
  return table(rows.filter(([, value]) => value));
}

function statusOf({ status, replayedFrom, error }: AgentState): string {
  if (replayedFrom) return "replayed";
  return status === "failed" && error ? `failed (${error.code})` : status;
}

function warningsOf({ logs }: RunState): string[] {
  return logs.filter(({ level }) => level === "warning").map(({ message }) => message);
}
