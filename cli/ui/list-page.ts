import type { RunList } from "../../workflow/journal/runs.ts";
import {
  describeCounts,
  formatCost,
  formatDuration,
  type RunSummary,
} from "../../workflow/journal/summary.ts";
import { type Html, html } from "./html.ts";
import { badge, layout, timeOf } from "./layout.ts";

export function listPage({ runs, unreadable }: RunList): Html {
  const table = html`<div class="card"><table>
    <thead><tr><th>Workflow<th>Status<th>Agents<th>Harness<th>Started<th class="number">Time<th class="number">Cost
    <tbody>${runs.map(row)}
  </table></div>`;
  const empty = html`<p class="card empty">No runs yet. Start one with <code>promote workflow run SCRIPT</code>.</p>`;
  const problems = unreadable.map((message) => html`<p class="error">${message}</p>`);
  return layout("Runs", true, html`<h1>Runs</h1>${runs.length > 0 ? table : empty}${problems}`);
}

function row(run: RunSummary): Html {
  const shares = (
    ["succeeded", "failed", "cancelled", "crashed", "running", "queued"] as const
  ).map((status) => html`<i class="${status}" style="flex:${run.agents[status]}"></i>`);
  return html`<tr>
    <td><a href="/workflows/${encodeURIComponent(run.runId)}">${run.name}</a><small>${run.runId}</small>
    <td>${badge(run.status)}
    <td><div class="meter">${shares}</div><small>${describeCounts(run.agents)}</small>
    <td>${run.harness}
    <td>${timeOf(run.startedAt)}
    <td class="number">${formatDuration(run.durationMs)}
    <td class="number">${formatCost(run.costUsd)}`;
}
