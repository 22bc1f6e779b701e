import type { Schedule } from "../../../core/jobs/schema.ts";
import { summarizeRecord } from "../../../workflow/journal/cluster-runs.ts";
import type { Cluster } from "../cluster.ts";
import { type Content, dotted, type Html, html } from "../html.ts";
import type { Page } from "../layout.ts";
import { href, runLink } from "../links.ts";
import { badge, empty, heading, relative, table, timeOf } from "../parts.ts";
import { runBadge } from "../run/status.ts";

export async function schedulesPage(cluster: Cluster): Promise<Page> {
  const schedules = await cluster.harness(({ jobs }) => jobs.listSchedules());
  const none = html`No schedules. Add one with <code>promote schedule create</code>.`;
  const list = schedules.length > 0 ? schedulesTable(schedules) : empty(none);
  const content = [heading("Schedules"), list];
  return { title: "Schedules", content, refreshSeconds: 5 };
}

export function schedulesTable(schedules: Schedule[]): Html {
  return table(schedules, ({ name }) => `schedule-${name}`, [
    { name: "Schedule", cell: describe },
    {
      name: "When",
      kind: "minor",
      cell: ({ cron, timeZone }) => html`<code>${cron}</code><small>${timeZone}</small>`,
    },
    { name: "Last run", cell: lastRunOf },
    { name: "Next", cell: nextOf },
  ]);
}

function describe({ name, runs, bundle, problem }: Schedule): Content {
  const itsRuns = href("/workflows", { q: `schedule ${name}` });
  return html`<a href="${itsRuns}">${name}</a><small>${dotted(runs, bundle)}</small><small class="bad">${problem}</small>`;
}

function lastRunOf({ lastRun }: Schedule): Content {
  if (!lastRun) return html`<small>None yet</small>`;
  const { runId, createdAt, ending, waiting } = lastRun;
  const cause = ending ? ending.error?.message : waiting;
  return html`${runBadge(summarizeRecord(lastRun))}<small>${runLink(runId, relative(createdAt))}</small><small class="clamped">${cause}</small>`;
}

function nextOf({ suspended, nextAt }: Schedule): Content {
  if (nextAt === undefined) return suspended && badge("suspended");
  return html`${relative(nextAt)}<small>${timeOf(nextAt)}, your time</small>`;
}
