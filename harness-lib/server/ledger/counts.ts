import { hasEnded, type LeafSummary } from "../../../core/leaf/result.ts";
import type { Totals } from "../../../core/leaf/usage-report.ts";

/** The stored order. A new count goes at the end. */
const COUNTS = [
  "leaves",
  "failed",
  "turns",
  "unpricedTurns",
  "inputTokens",
  "outputTokens",
  "cacheReadTokens",
  "cacheWriteTokens",
  "costUsd",
] as const;

/** Cost is stored in billionths of a dollar, so that sums are exact. */
const scaleOf = (name: keyof Totals) => (name === "costUsd" ? 1e9 : 1);

/** Whole numbers, in the order of COUNTS. */
export type Counts = number[];

export function countsOf(summary: LeafSummary): Counts {
  const { usage } = summary;
  const totals: Totals = {
    ...usage,
    leaves: 1,
    failed: hasEnded(summary) && summary.status !== "responded" ? 1 : 0,
    unpricedTurns: usage.costUsd === null ? usage.turns : 0,
    costUsd: usage.costUsd ?? 0,
  };
  return COUNTS.map((name) => Math.round(totals[name] * scaleOf(name)) || 0);
}

export function totalsOf(counts: Counts): Totals {
  const entries = COUNTS.map((name, at) => [name, (counts[at] ?? 0) / scaleOf(name)]);
  return Object.fromEntries(entries);
}

export function parseCounts(stored: string | null): Counts {
  return stored ? stored.split(" ").map(Number) : [];
}

export function addCounts(a: Counts, b: Counts, sign: 1 | -1 = 1): Counts {
  return COUNTS.map((_, at) => (a[at] ?? 0) + sign * (b[at] ?? 0));
}
