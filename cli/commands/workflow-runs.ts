import { PromoteError } from "../../core/error.ts";
import { findRun, listRuns } from "../../workflow/journal/runs.ts";
import { describeCounts, formatCost, formatDuration } from "../../workflow/journal/summary.ts";
import { projectRoot } from "../../workflow/project.ts";
import type { Outcome } from "../output/print.ts";
import { printable, table } from "../output/style.ts";
import { serveRuns } from "../ui/server.ts";
import { describeAgent, describeRun } from "../workflow/report.ts";

export async function list(): Promise<Outcome> {
  const { runs, unreadable } = await listRuns(projectRoot("."));
  for (const message of unreadable) process.stderr.write(`warning: ${printable(message)}\n`);
  const rows = runs.map(({ runId, name, status, durationMs, costUsd, agents }) => [
    ...[runId, name, status],
    ...[formatDuration(durationMs), formatCost(costUsd), describeCounts(agents)],
  ]);
  const text =
    rows.length > 0
      ? table([["RUN", "WORKFLOW", "STATUS", "TIME", "COST", "AGENTS"], ...rows])
      : "This project has no workflow runs.";
  return { json: { runs, unreadable }, text };
}

export async function show(_: object, runId: string, number?: number): Promise<Outcome> {
  const run = await findRun(projectRoot("."), runId);
  if (number === undefined) return { json: run, text: describeRun(run) };
  const agent = run.agents[number - 1];
  if (agent) return { json: agent, text: describeAgent(agent, run) };
  throw new PromoteError("usage", `Run ${run.runId} has no agent ${number}.`, {
    hint: `\`promote workflow show ${run.runId}\` lists its agents.`,
  });
}

/** The server keeps the process alive until Ctrl-C. */
export async function ui({ port = 0 }: { port?: number }): Promise<Outcome> {
  const url = await serveRuns(projectRoot("."), port);
  return { json: { url }, text: url };
}
