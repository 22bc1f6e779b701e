import * as z from "zod";
import { formatScore } from "../evals/score.ts";
import type { CaseRecord, ChecksStatus, EvalsRecord, StartRecord } from "./check-fields.ts";

export const DEFAULT_THRESHOLD = 1;
export const DEFAULT_CHECK_COST_USD = 10;

/** `spec.checks`. The operator fills in the defaults, so that a lockfile can carry the same fields. */
export const checkSettingsSchema = z
  .object({
    threshold: z
      .number()
      .min(0)
      .max(1)
      .optional()
      .describe(`The score that every case must reach. Defaults to ${DEFAULT_THRESHOLD}.`),
    runs: z
      .int()
      .min(1)
      .max(50)
      .optional()
      .describe("How often each case runs. Defaults to the case's own number."),
    maxCostUsd: z
      .number()
      .min(0.01)
      .optional()
      .describe(
        `What the cases of one revision may cost, in dollars. Defaults to ${DEFAULT_CHECK_COST_USD}.`,
      ),
  })
  .describe("How a revision's eval cases are judged.");

export type CheckSettings = z.output<typeof checkSettingsSchema>;
export type { CaseRecord, ChecksStatus, EvalsRecord, StartRecord };

/** How a revision came to be admitted, as its history keeps it. Absent if it had nothing to check. */
export interface Verdicts {
  skipped?: true;
  started?: true;
  evals?: Scores;
}

export interface Scores {
  cases: number;
  /** The mean of the cases' scores. */
  score: number;
  costUsd?: number;
}

export function scoresOf({ cases, costUsd }: EvalsRecord): Scores {
  const score = cases.reduce((sum, each) => sum + each.score, 0) / cases.length;
  return { cases: cases.length, score, costUsd };
}

export function describeScores({ cases, score, costUsd }: Scores): string {
  const cost = costUsd === undefined ? "" : `, $${costUsd.toFixed(2)}`;
  return `${cases} ${cases === 1 ? "case" : "cases"}, score ${formatScore(score)}${cost}`;
}
