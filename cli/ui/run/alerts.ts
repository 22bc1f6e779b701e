import { isOpen, type RunState } from "../../../workflow/journal/state.ts";
import type { RunSummary } from "../../../workflow/journal/summary.ts";
import type { Cluster } from "../cluster.ts";
import { commandLine } from "../command-line.ts";
import { type Content, dotted, html } from "../html.ts";
import { href } from "../links.ts";
import { command, counted, grouped, notice, timeOf } from "../parts.ts";

const MAX_STAGES = 5;

/** Whatever makes a run less than a clean success, and how to go on from there. */
export function alertsOf(run: RunState, summary: RunSummary, cluster?: Cluster): Content {
  const { error, status } = run;
  const isBroken = status === "failed" || status === "crashed";
  const lines = [
    error && html`<b>${error.message}</b> <code class="reason">${error.code}</code>`,
    status === "crashed" &&
      html`<b>No sign of life since ${timeOf(run.updatedAt)}.</b> If process ${run.pid} is only paused, this page goes on when it does.`,
    isOpen(run) && run.cluster?.waiting && `The run waits for a pod. ${run.cluster.waiting}`,
    run.cluster?.trimmed &&
      "The run's agents were dropped from its journal, to make room in Redis.",
    ...stageLines(run),
    agentLine(run, summary),
  ].filter(Boolean);
  if (lines.length === 0) return undefined;
  const isUnfinished =
    status !== "succeeded" || run.agents.some((agent) => agent.status !== "succeeded");
  const where = run.cluster ? cluster : undefined;
  const resume = commandLine(["workflow", "run", "--resume-from", run.runId], where);
  return notice(
    isBroken ? "bad" : "warn",
    lines.map((line) => html`<p>${line}</p>`),
    !isOpen(run) &&
      isUnfinished &&
      isResumable(run) &&
      html`<p class="action">Run only what did not succeed ${command(resume)}</p>`,
  );
}

/** A schedule's run that was refused has no revision, and the cluster kept no script for it. */
function isResumable({ cluster, digest }: RunState): boolean {
  return !cluster || (digest !== undefined && !cluster.trimmed);
}

function stageLines({ stageFailures, error }: RunState): Content[] {
  // What ended the run is said once already.
  const own = stageFailures.filter(({ message }) => !error?.message.includes(message));
  const names = [...new Set(own.map(({ stage }) => stage))];
  const lines = names.slice(0, MAX_STAGES).map((name) => {
    const failures = own.filter(({ stage }) => stage === name);
    const times = failures.length > 1 && ` ${grouped(failures.length)} times, first`;
    return html`The stage <b>${name}</b> threw${times}: ${failures[0]?.message}`;
  });
  const more = names.length - MAX_STAGES;
  return [...lines, more > 0 && `${counted(more, "more stage")} threw.`];
}

function agentLine(run: RunState, { agents }: RunSummary): Content {
  const warnings = run.logs.filter(({ level }) => level === "warning").length;
  const link = (count: number, query: Record<string, string>, text: string) =>
    count > 0 && html`<a href="${href("", query)}">${text}</a>`;
  const links = [
    link(
      agents.failed,
      { show: "failed" },
      `${grouped(agents.failed)} of ${counted(agents.total, "agent")} failed`,
    ),
    link(agents.denied, { show: "denied" }, `${grouped(agents.denied)} had a call denied`),
    link(agents.retried, { show: "retried" }, `${grouped(agents.retried)} needed another attempt`),
    link(warnings, { view: "log", q: "warning" }, `${counted(warnings, "warning")} in the log`),
  ];
  return links.some(Boolean) && dotted(...links);
}
