import { shortDigest } from "../../core/digest.ts";
import { type CaseReport, mean, type SuiteReport, totalCost } from "../../core/evals/report.ts";
import { formatScore } from "../../core/evals/score.ts";
import { table } from "../output/style.ts";
import { type CasePair, differenceOf } from "./compare.ts";

const NOISE_NOTE =
  "Within noise: with so few runs, chance gives such a difference more than 1 time in 10. Raise --runs to tell.";

export function resultsTable({ cases, unfinished }: SuiteReport): string {
  const rowOf = (name: string, some: CaseReport[], result: string) => {
    const runs = some.flatMap((each) => each.runs).length;
    return [name, ...figuresOf(some), String(runs), result];
  };
  const passed = cases.filter((each) => each.passed).length;
  const total = `${passed} of ${cases.length + unfinished.length} pass`;
  return table([
    ["CASE", "SCORE", "COST", "TURNS", "RUNS", "RESULT"],
    ...cases.map((each) => rowOf(each.name, [each], each.passed ? "pass" : "FAIL")),
    ...unfinished.map((name) => [name, "-", "-", "-", "-", "no verdict"]),
    ...(cases.length > 1 ? [rowOf("all", cases, total)] : []),
  ]);
}

export function comparisonTable(pairs: CasePair[], from: string, to: string): string {
  const rowOf = (name: string, some: CasePair[]) => {
    const before = figuresOf(some.map(([report]) => report));
    const after = figuresOf(some.map(([, report]) => report));
    const result = some.every(([, { passed }]) => passed) ? "pass" : "FAIL";
    const columns = before.map((figure, column) => `${figure} -> ${after[column]}`);
    return [name, ...columns, result, differenceOf(some).change];
  };
  const rows = pairs.map((pair) => rowOf(pair[1].name, [pair]));
  if (pairs.length > 1) rows.push(rowOf("all", pairs));
  return [
    `From ${shortDigest(from)} to ${shortDigest(to)}, both on the cases of ${shortDigest(to)}:`,
    table([["CASE", "SCORE", "COST", "TURNS", "RESULT", "DIFFERENCE"], ...rows]),
    ...(rows.some((row) => row.at(-1) === "within noise") ? [NOISE_NOTE] : []),
  ].join("\n");
}

/** The mean score, the cost of all the runs, and the mean turns of one. */
function figuresOf(cases: CaseReport[]): string[] {
  const runs = cases.flatMap((each) => each.runs);
  const cost = totalCost(runs);
  return [
    formatScore(mean(cases.map(({ score }) => score))),
    cost === null ? "unknown" : `$${cost.toFixed(cost < 1 ? 4 : 2)}`,
    mean(runs.map(({ turns }) => turns)).toFixed(1),
  ];
}
