import * as z from "zod";

const usd = z.union([
  // A word, because Helm drops a null, and because 0 must mean that nothing may be spent.
  z.literal("unlimited"),
  // `helm --set` reads 2.5 as text.
  z.coerce.number().nonnegative(),
]);

/** The chart's `spending` values. An upgrade with --reuse-values brings none, and gets these. */
export const spendingLimitsSchema = z.object({
  /** For a leaf whose envelope sets no limit. */
  leafUsd: usd.default(25),
  /** The most that an envelope may set, for a leaf and for a workflow run. */
  maxLeafUsd: usd.default(250),
  maxRunUsd: usd.default("unlimited"),
  /** For all leaves together, from midnight UTC. */
  dayUsd: usd.default("unlimited"),
  /** How many tokens of a model without a price count as a dollar. */
  unpricedTokensPerUsd: z.number().positive().default(200_000),
});

export type SpendingLimits = z.output<typeof spendingLimitsSchema>;

/** The remedy for eval cases that have reached their own limit. */
export const RAISE_LIMIT_OF_CASES = "Raise spec.checks.maxCostUsd, or --max-cost for promote eval.";
