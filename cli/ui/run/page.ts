import { basename } from "node:path";
import { shortDigest } from "../../../core/digest.ts";
import { isOpen, type RunState } from "../../../workflow/journal/state.ts";
import {
  type Counts,
  formatCost,
  formatDuration,
  summarize,
} from "../../../workflow/journal/summary.ts";
import type { Cluster } from "../cluster.ts";
import { paged, searchField, tabs } from "../controls.ts";
import { dotted, type Html, html } from "../html.ts";
import type { Page } from "../layout.ts";
import { href, type Query, runLink } from "../links.ts";
import { empty, grouped, heading, tiles, timeOf } from "../parts.ts";
import { agentList } from "./agent-list.ts";
import { alertsOf } from "./alerts.ts";
import { describeTokens, logLines } from "./panels.ts";
import { countsMeter, runBadge } from "./status.ts";

const LOG_LINES = 200;

/** One page of agents, and only the chosen one's text, so that it stays small for any run. */
export function runPage(run: RunState, query: Query, cluster?: Cluster): Page {
  const summary = summarize(run);
  const { agents } = summary;
  const about = dotted(
    run.runId,
    run.resumedFrom && html`resumes ${runLink(run.resumedFrom)}`,
    run.cluster?.schedule && html`schedule <a href="/schedules">${run.cluster.schedule}</a>`,
    html`<code>${run.cluster ? basename(run.script) : run.script}</code>`,
    run.checkout &&
      html`${run.checkout.repoUrl} at <code>${run.checkout.commit.slice(0, 12)}</code>`,
  );
  const leaves =
    cluster && run.digest && html`<a href="${href("/leaves", { run: run.runId })}">its leaves</a>`;
  const views = tabs({ view: query.view }, "view", [
    ["", html`Agents <small>${grouped(run.agents.length)}</small>`],
    ["log", html`Log <small>${grouped(run.logs.length)}</small>`],
  ]);
  const content = [
    heading(run.name, runBadge(summary), html`<small>${about}</small>`),
    alertsOf(run, summary, cluster),
    tiles([
      ["Agents", grouped(agents.total), [countsMeter(agents), describeProgress(agents)]],
      ["Cost", formatCost(run.costUsd), describeTokens(run.agents)],
      ["Time", formatDuration(summary.durationMs), timeOf(run.startedAt)],
      ["Harness", run.harness, dotted(run.digest && `bundle ${shortDigest(run.digest)}`, leaves)],
    ]),
    html`<div class="views">${views}</div>`,
    query.view === "log" ? logView(run, query) : agentList(run, summary, query, cluster),
  ];
  // A run that looks crashed may only be paused.
  const mayChange = isOpen(run) || run.status === "crashed";
  return { title: run.name, content, refreshSeconds: mayChange ? 1 : undefined };
}

function describeProgress({ total, succeeded, running, queued }: Counts): string {
  const open = running + queued;
  if (open > 0) return `${grouped(total - open)} ended, ${grouped(running)} running`;
  return total > 0 && succeeded === total ? "all succeeded" : `${grouped(succeeded)} succeeded`;
}

function logView(run: RunState, query: Query): Html {
  const wanted = query.q?.trim().toLowerCase() ?? "";
  const logs = run.logs.filter(({ level, message }) =>
    `${level} ${message}`.toLowerCase().includes(wanted),
  );
  const { items, pager } = paged(query, logs.toReversed(), LOG_LINES);
  return html`<div class="toolbar">${searchField(query, "Search the log")}<small>Newest first</small>${pager}</div>
    ${items.length > 0 ? html`<div class="card">${logLines(run, items)}</div>` : empty("No lines.")}`;
}
