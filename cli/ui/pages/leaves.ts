import { shortDigest } from "../../../core/digest.ts";
import { formatLabels } from "../../../core/leaf/labels.ts";
import { type LeafSummary, resultSchema, type Usage } from "../../../core/leaf/result.ts";
import { formatCost, formatDuration } from "../../../workflow/journal/summary.ts";
import type { Cluster } from "../cluster.ts";
import { paged, searchField, tabs } from "../controls.ts";
import { type Content, dotted, type Html, html } from "../html.ts";
import type { Page } from "../layout.ts";
import { bundleLink, hereWith, href, leafLink, type Query } from "../links.ts";
import { badge, empty, grouped, heading, notice, relative, table, timeOf } from "../parts.ts";

const PAGE_SIZE = 50;
const MAX_LEAVES = 500;
/** Filters that other pages link to. */
const FILTERS = ["bundle", "user", "label", "run", "since"] as const;

export async function leavesPage(cluster: Cluster, query: Query): Promise<Page> {
  const { status, q, bundle, user, label, run, since } = query;
  const filter = { status, search: q?.trim(), bundle, submittedBy: user, label, run, since };
  const { leaves, droppedUntil } = await cluster.harness((client) =>
    client.search({ ...filter, limit: MAX_LEAVES }),
  );
  const { items, pager } = paged(query, leaves, PAGE_SIZE);
  const statuses = resultSchema.shape.status.options.map((name): [string, string] => [name, name]);
  const chips = FILTERS.filter((name) => query[name]).map(
    (name) =>
      html`<a class="chip" href="${hereWith(query, { [name]: undefined, page: undefined })}" title="Remove this filter">${name}: ${query[name]} ×</a>`,
  );
  const isFiltered = Object.values(filter).some(Boolean);
  const none = isFiltered
    ? "No leaf matches."
    : html`No leaves yet. Start one with <code>promote run</code>.`;
  const content = [
    heading("Leaves"),
    droppedUntil &&
      notice("warn", `The summaries of leaves that ended by ${timeOf(droppedUntil)} are gone.`),
    html`<div class="toolbar">${searchField(query, "Id, entry, user or label")}${tabs(query, "status", [["", "all"], ...statuses])}${chips}${pager}</div>`,
    items.length > 0 ? leavesTable(items) : empty(none),
    leaves.length === MAX_LEAVES &&
      html`<small>These are the newest ${grouped(MAX_LEAVES)}. Search to find older ones.</small>`,
  ];
  // A filter may have the harness read every leaf, and with `since` every summary.
  const pause = isFiltered ? 5 : 2;
  return { title: "Leaves", content, refreshSeconds: since ? 60 : pause };
}

export function leavesTable(leaves: LeafSummary[]): Html {
  const about = (leaf: LeafSummary) =>
    dotted(
      leaf.entry && `/${leaf.entry}`,
      leaf.run && `run ${leaf.run}`,
      ...formatLabels(leaf.labels),
    );
  return table(leaves, ({ sessionId, queuedAt }) => `leaf-${sessionId}-${queuedAt}`, [
    {
      name: "Leaf",
      cell: (leaf) =>
        html`${leafLink(leaf.sessionId)}<small class="clamped">${about(leaf)}</small>`,
    },
    {
      name: "Status",
      cell: ({ status, reason, place }) =>
        html`${badge(status)}<small>${place ? `place ${grouped(place)}` : reason}</small>`,
    },
    { name: "Bundle", kind: "minor", cell: bundleOf },
    { name: "User", kind: "minor", cell: userOf },
    { name: "Submitted", kind: "minor", cell: ({ queuedAt }) => relative(queuedAt) },
    { name: "Time", kind: "number", cell: (leaf) => formatDuration(timeInPod(leaf)) },
    { name: "Cost", kind: "number", cell: ({ usage }) => costOf(usage) },
  ]);
}

export function bundleOf({ bundles = [], configRef }: LeafSummary): Content {
  return (
    configRef &&
    html`${dotted(...bundles.map(bundleLink))}<small><code>${shortDigest(configRef)}</code></small>`
  );
}

export function userOf({ submittedBy: user }: LeafSummary): Content {
  return (
    user &&
    html`<a class="quiet" href="${href("/leaves", { user })}" title="As reported by the client">${user}</a>`
  );
}

export function timeInPod({ startedAt, endedAt }: LeafSummary): number | undefined {
  if (!startedAt) return undefined;
  return Math.max(0, (endedAt ? Date.parse(endedAt) : Date.now()) - Date.parse(startedAt));
}

export function costOf({ costUsd }: Usage): string {
  return costUsd === null ? "unknown" : formatCost(costUsd);
}
