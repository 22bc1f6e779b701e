import { chanceOfDifference, MOST_CHANCE, type ScorePair } from "../../core/evals/noise.ts";
import { type CaseReport, mean, type SuiteReport } from "../../core/evals/report.ts";

export interface Difference {
  /** The tested revision's score, less the other's. */
  delta: number;
  /** How often chance alone would give as large a difference. */
  chance: number;
  change: "same" | "within noise" | "better" | "worse";
}

export type CasePair = [before: CaseReport, after: CaseReport];

/** The cases that finished on both revisions. */
export function pairCases(before: SuiteReport, after: SuiteReport): CasePair[] {
  return after.cases.flatMap((report): CasePair[] => {
    const other = before.cases.find(({ name }) => name === report.name);
    return other ? [[other, report]] : [];
  });
}

export function differenceOf(pairs: CasePair[]): Difference {
  const scoresOf = ({ runs }: CaseReport) => runs.map(({ score }) => score);
  const delta = mean(pairs.map(([before, after]) => after.score - before.score));
  const chance = chanceOfDifference(pairs.map((pair) => pair.map(scoresOf) as ScorePair));
  if (Math.abs(delta) < 1e-9) return { delta: 0, chance, change: "same" };
  if (chance > MOST_CHANCE) return { delta, chance, change: "within noise" };
  return { delta, chance, change: delta > 0 ? "better" : "worse" };
}
