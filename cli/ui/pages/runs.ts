import type { RunList } from "../../../workflow/journal/runs.ts";
import type { RunSource } from "../../../workflow/journal/source.ts";
import { formatCost, formatDuration, type RunSummary } from "../../../workflow/journal/summary.ts";
import type { Cluster } from "../cluster.ts";
import { paged, searchField } from "../controls.ts";
import { type Html, html } from "../html.ts";
import type { Page } from "../layout.ts";
import { type Query, runLink } from "../links.ts";
import { empty, heading, notice, problem, relative, table } from "../parts.ts";
import { progress, runBadge } from "../run/status.ts";

const PAGE_SIZE = 50;

export async function runsPage(
  { local, cluster }: { local: RunSource; cluster?: Cluster },
  query: Query,
): Promise<Page> {
  const problems: Html[] = [];
  const lists = await Promise.all([
    local.list(),
    cluster?.runs((runs) => runs.list()).catch((error) => void problems.push(problem(error))),
  ]);
  const found = lists.filter((list): list is RunList => list !== undefined);
  const all = found.flatMap(({ runs }) => runs).sort((a, b) => b.startedAt - a.startedAt);
  const wanted = query.q?.trim().toLowerCase() ?? "";
  const matching = all.filter((run) =>
    [run.name, run.runId, run.status, placeOf(run)].join("\n").toLowerCase().includes(wanted),
  );
  const { items, pager } = paged(query, matching, PAGE_SIZE);
  const none =
    all.length > 0
      ? "No run matches."
      : html`No runs yet. Start one with <code>promote workflow run SCRIPT</code>.`;
  const content = [
    heading("Runs"),
    problems,
    html`<div class="toolbar">${searchField(query, "Name, id or status")}${pager}</div>`,
    items.length > 0 ? runsTable(items) : empty(none),
    found.flatMap(({ unreadable }) => unreadable).map((message) => notice("bad", message)),
  ];
  return { title: "Runs", content, refreshSeconds: cluster ? 2 : 1 };
}

export function runsTable(runs: RunSummary[]): Html {
  return table(runs, ({ runId }) => `run-${runId}`, [
    {
      name: "Workflow",
      cell: ({ runId, name }) => html`${runLink(runId, name)}<small>${runId}</small>`,
    },
    { name: "Status", cell: runBadge },
    {
      name: "Agents",
      kind: "minor",
      cell: ({ agents }) => html`<small class="progress">${progress(agents)}</small>`,
    },
    { name: "Where", kind: "minor", cell: placeOf },
    { name: "Started", kind: "minor", cell: ({ startedAt }) => relative(startedAt) },
    { name: "Time", kind: "number", cell: ({ durationMs }) => formatDuration(durationMs) },
    { name: "Cost", kind: "number", cell: ({ costUsd }) => formatCost(costUsd) },
  ]);
}

function placeOf({ cluster, harness }: RunSummary): string {
  if (!cluster) return `this machine, on ${harness}`;
  return cluster.schedule ? `schedule ${cluster.schedule}` : "detached";
}
