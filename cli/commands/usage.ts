import { PromoteError } from "../../core/error.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import {
  dayOf,
  type Totals,
  tokensIn,
  type UsageQuery,
  type UsageReport,
  usageQuerySchema,
} from "../../core/leaf/usage-report.ts";
import { parseDay } from "../days.ts";
import type { Outcome } from "../output/print.ts";
import { table } from "../output/style.ts";

const MAX_ROWS = 100;

interface UsageOptions extends ClusterOptions {
  by: string;
  since: string;
  until?: string;
}

export async function usage(options: UsageOptions): Promise<Outcome> {
  const query = queryOf(options);
  const harness = await openHarness(connect(options));
  const report = await harness.usage(query).finally(() => harness.close());
  for (const gap of report.gaps) process.stderr.write(`warning: ${gap}\n`);
  return { json: report, text: describeReport(report) };
}

function queryOf(options: UsageOptions): UsageQuery {
  const since = parseDay("--since", options.since);
  const until = options.until === undefined ? undefined : parseDay("--until", options.until);
  const last = until ?? dayOf(Date.now());
  if (since > last) {
    throw new PromoteError("usage", `--since ${since} is after the last day, ${last} in UTC.`);
  }
  const label = /^label[=:](.*)$/.exec(options.by)?.[1];
  const by = label === undefined ? options.by : "label";
  const { data } = usageQuerySchema.safeParse({ by, label, since, until });
  if (data) return data;
  throw new PromoteError("usage", `Cannot add up --by ${options.by}.`, {
    hint: "Give user, bundle, label, or one label's name, as in --by label=team.",
  });
}

function describeReport({ by, label, since, until, rows, total }: UsageReport): string {
  const head = [
    (label ?? by).toUpperCase(),
    "LEAVES",
    "FAILED",
    "TURNS",
    "TOKENS IN",
    "OUT",
    "COST",
  ];
  const lines = [
    head,
    ...rows.slice(0, MAX_ROWS).map((row) => cellsOf(row.name, row)),
    cellsOf("total", total),
  ];
  const notes = [
    rows.length > MAX_ROWS &&
      `These are the ${MAX_ROWS} costliest of ${rows.length} rows. --json has all.`,
    `From ${since} to ${until}, in whole UTC days.`,
    by === "user" && "Users are as their clients reported them.",
    by === "label" && !label && "A leaf counts under each of its labels.",
  ];
  return `${table(lines)}\n\n${notes.filter(Boolean).join(" ")}`;
}

function cellsOf(name: string, totals: Totals): string[] {
  const { leaves, failed, turns, outputTokens, costUsd, unpricedTurns } = totals;
  const counts = [leaves, failed, turns, tokensIn(totals), outputTokens];
  return [name, ...counts.map(String), `$${costUsd.toFixed(4)}${unpricedTurns ? " or more" : ""}`];
}
