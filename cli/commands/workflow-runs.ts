import { PromoteError } from "../../core/error.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { ClusterRuns } from "../../workflow/journal/cluster-runs.ts";
import { listRuns } from "../../workflow/journal/runs.ts";
import { followRun, localRuns, type RunSource } from "../../workflow/journal/source.ts";
import type { RunState } from "../../workflow/journal/state.ts";
import {
  describeCounts,
  formatCost,
  formatDuration,
  type RunSummary,
  summarize,
} from "../../workflow/journal/summary.ts";
import { projectRoot } from "../../workflow/project.ts";
import type { Outcome } from "../output/print.ts";
import { printable, table } from "../output/style.ts";
import { attachToRun } from "../workflow/attach.ts";
import { isWithoutCluster, locateRun, namesCluster, openCluster } from "../workflow/locate-run.ts";
import { describeAgent, describeRun, errorOf, outcomeOf } from "../workflow/report.ts";
import { deliverPatch } from "../workflow/repository.ts";

export async function list(options: ClusterOptions & { local?: boolean }): Promise<Outcome> {
  const { runs: local, unreadable } = await listRuns(projectRoot("."));
  const inCluster = options.local
    ? []
    : await listInCluster(options).catch((error) => {
        if (!(error instanceof PromoteError) || namesCluster(options)) throw error;
        if (!isWithoutCluster(error))
          unreadable.push(`The cluster's runs are not listed. ${error.message}`);
        return [];
      });
  for (const message of unreadable) process.stderr.write(`warning: ${printable(message)}\n`);
  const runs = [...local, ...inCluster].sort((a, b) => b.startedAt - a.startedAt);
  const rows = runs.map(({ runId, name, cluster, status, durationMs, costUsd, agents }) => [
    runId,
    name,
    cluster ? (cluster.schedule ? `schedule ${cluster.schedule}` : "cluster") : "here",
    status,
    formatDuration(durationMs),
    formatCost(costUsd),
    describeCounts(agents),
  ]);
  const head = ["RUN", "WORKFLOW", "WHERE", "STATUS", "TIME", "COST", "AGENTS"];
  const text = rows.length > 0 ? table([head, ...rows]) : "There are no workflow runs.";
  return { json: { runs, unreadable }, text };
}

async function listInCluster(options: ClusterOptions): Promise<RunSummary[]> {
  const { harness } = await openCluster(options);
  const { runs } = await new ClusterRuns(harness.jobs).list().finally(() => harness.close());
  return runs;
}

export async function attach(
  options: ClusterOptions & { patch?: string },
  wanted: string,
): Promise<Outcome> {
  return deliverPatch(await outcomeAtEnd(options, wanted), options.patch);
}

async function outcomeAtEnd(options: ClusterOptions, wanted: string): Promise<Outcome> {
  const found = await locateRun(options, wanted);
  if ("cluster" in found) {
    const { harness } = found.cluster;
    return attachToRun(harness, found.runId).finally(() => harness.close());
  }
  const run = await waitForEnd(localRuns(projectRoot(".")), found.local.runId);
  return outcomeOf(run, errorOf(run));
}

export async function cancel(options: ClusterOptions, wanted: string): Promise<Outcome> {
  const found = await locateRun(options, wanted);
  if ("local" in found) {
    throw new PromoteError("usage", `Run ${found.local.runId} is not in the cluster.`, {
      hint: "Press Ctrl-C where it runs. `promote leaves cancel` stops leaves that it has left.",
    });
  }
  const { harness } = found.cluster;
  try {
    await harness.jobs.cancel(found.runId);
    const run = await waitForEnd(new ClusterRuns(harness.jobs), found.runId);
    const text =
      run.status === "cancelled"
        ? `Cancelled ${run.runId}.`
        : `${run.runId} had ${run.status} already.`;
    return { json: summarize(run), text };
  } finally {
    harness.close();
  }
}

async function waitForEnd(source: RunSource, runId: string): Promise<RunState> {
  let last: RunState | undefined;
  for await (last of followRun(source, runId));
  return last as RunState;
}

async function readRun(options: ClusterOptions, wanted: string): Promise<RunState> {
  const found = await locateRun(options, wanted);
  if ("local" in found) return found.local;
  const { harness } = found.cluster;
  return new ClusterRuns(harness.jobs).find(found.runId).finally(() => harness.close());
}

export async function show(
  options: ClusterOptions,
  wanted: string,
  number?: number,
): Promise<Outcome> {
  const run = await readRun(options, wanted);
  if (number === undefined) return { json: run, text: describeRun(run) };
  const agent = run.agents[number - 1];
  if (agent) return { json: agent, text: describeAgent(agent, run) };
  throw new PromoteError("usage", `Run ${run.runId} has no agent ${number}.`, {
    hint: `\`promote workflow show ${run.runId}\` lists its agents.`,
  });
}
