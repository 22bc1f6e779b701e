import {
  DAY_MS,
  dayOf,
  type Totals,
  tokensIn,
  type UsageReport,
  usageQuerySchema,
} from "../../../core/leaf/usage-report.ts";
import { formatCost } from "../../../workflow/journal/summary.ts";
import type { Cluster } from "../cluster.ts";
import { paged, tabs } from "../controls.ts";
import { type Content, type Html, html } from "../html.ts";
import type { Page } from "../layout.ts";
import { href, type Query } from "../links.ts";
import {
  counted,
  empty,
  grouped,
  heading,
  meter,
  notice,
  section,
  table,
  tiles,
} from "../parts.ts";

const PAGE_SIZE = 50;
const PERIODS = ["30", "7", "90"];

export async function usagePage(cluster: Cluster, query: Query): Promise<Page> {
  const by = usageQuerySchema.shape.by.catch("user").parse(query.by);
  const days = Number(PERIODS.find((period) => period === query.days) ?? PERIODS[0]);
  const report = await readUsage(cluster, days, by);
  const { total } = report;
  const { items, pager } = paged(query, report.rows, PAGE_SIZE);
  const periods = tabs(
    { ...query, days: String(days) },
    "days",
    ["7", "30", "90"].map((period) => [period, `${period} days`]),
  );
  const groups = tabs(query, "by", [
    ["user", "By user"],
    ["bundle", "By bundle"],
    ["label", "By label"],
  ]);
  const caveats = {
    user: "Users are as their clients reported them.",
    label: "A leaf counts under each of its labels.",
    bundle: "",
  };
  const content = [
    heading("Spending", html`<span class="end">${periods}</span>`),
    tiles([
      ["Cost", spent(total), `since ${report.since}`],
      spentToday(cluster, report),
      ["Leaves", grouped(total.leaves), `${grouped(total.failed)} without an answer`],
      [
        "Tokens",
        compact(tokensIn(total) + total.outputTokens),
        `${compact(tokensIn(total))} in, ${compact(total.outputTokens)} out`,
      ],
    ]),
    section("Cost by day", chart(report)),
    html`<div class="toolbar">${groups}<small>${caveats[by]}</small>${pager}</div>`,
    items.length > 0 ? breakdown(report, items) : empty("No leaves in these days."),
  ];
  return { title: "Spending", content, refreshSeconds: 10 };
}

/** The last so many days, today included. */
export function readUsage(cluster: Cluster, days: number, by: UsageReport["by"]) {
  const since = dayOf(Date.now() - (days - 1) * DAY_MS);
  return cluster.harness((client) => client.usage({ by, since }));
}

export function spent({ unpricedTurns, costUsd }: Totals): string {
  return `${unpricedTurns > 0 ? "≥ " : ""}${formatCost(costUsd)}`;
}

/** A tile. */
export function spentToday(
  { installation }: Cluster,
  report?: UsageReport,
): [string, string, string] {
  const today = report?.days.at(-1);
  const limit = installation.spending?.dayUsd;
  const note =
    typeof limit === "number" ? `of ${formatCost(limit)} for the UTC day` : "since midnight UTC";
  return ["Spent today", today ? spent(today) : "-", note];
}

export function chart({ days, gaps }: UsageReport): Html {
  const top = roundUp(Math.max(...days.map(({ costUsd }) => costUsd)));
  const bars = days.map((each) => {
    const text = `${shortDay(each.day)}: ${spent(each)}, ${counted(each.leaves, "leaf", "leaves")}`;
    const height = `${((100 * each.costUsd) / top).toFixed(1)}%`;
    return html`<li aria-label="${text}"><i class="${each.costUsd === 0 && "none"}" style="height:${height}"></i></li>`;
  });
  const dates = [days[0], days[Math.floor(days.length / 2)], days.at(-1)];
  return html`<div class="card padded">
    <div class="chart">
      <div class="scale">${[top, top / 2, 0].map((usd) => html`<span>$${Number(usd.toPrecision(3))}</span>`)}</div>
      <ol class="bars">${bars}</ol>
      <div class="dates">${dates.map((each) => html`<span>${each && shortDay(each.day)}</span>`)}</div>
    </div>
    ${
      gaps.length > 0 &&
      notice(
        "idle",
        gaps.map((gap) => html`<p>${gap}</p>`),
      )
    }
  </div>`;
}

function breakdown({ by, since, total }: UsageReport, rows: UsageReport["rows"]): Html {
  const nameOf = ({ kind, name }: (typeof rows)[number]): Content => {
    // A row of several bundles, or of a bare digest, is not a name that leaves can be listed by.
    const isListed = kind === "named" && (by !== "bundle" || !/[,:]/.test(name));
    return isListed ? html`<a href="${href("/leaves", { [by]: name, since })}">${name}</a>` : name;
  };
  const share = ({ costUsd }: Totals) =>
    meter([
      ["busy", (100 * costUsd) / total.costUsd],
      ["idle", 100 - (100 * costUsd) / total.costUsd],
    ]);
  return table<(typeof rows)[number]>(rows, ({ kind, name }) => `${kind}-${name}`, [
    { name: by, cell: nameOf },
    { name: "Share", kind: "minor", cell: share },
    { name: "Leaves", kind: "number", cell: ({ leaves }) => grouped(leaves) },
    { name: "Failed", kind: "number minor", cell: ({ failed }) => grouped(failed) },
    { name: "Tokens in", kind: "number minor", cell: (row) => compact(tokensIn(row)) },
    { name: "Out", kind: "number minor", cell: ({ outputTokens }) => compact(outputTokens) },
    { name: "Cost", kind: "number", cell: spent },
  ]);
}

/** The next round number, for the top of the chart. */
function roundUp(usd: number): number {
  if (!(usd > 0)) return 1;
  const unit = 10 ** Math.floor(Math.log10(usd));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= usd) ?? 10);
}

function compact(number: number): string {
  return number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
}

function shortDay(day: string): string {
  return new Date(day).toLocaleDateString("en-GB", {
    day: "numeric",
    month: "short",
    timeZone: "UTC",
  });
}
