import type { Grade } from "./grade.ts";

export interface RunReport extends Grade {
  /** `promote leaves logs` takes it. */
  sessionId: string;
  /** Null if a price is unknown. It includes the judges' calls. */
  costUsd: number | null;
  seconds: number;
}

export interface CaseReport {
  name: string;
  /** The mean of its runs' scores. */
  score: number;
  passed: boolean;
  runs: RunReport[];
}

export interface SuiteReport {
  /** `undecided` is no verdict on the bundle, and `stopped` then says why there is none. */
  verdict: "passed" | "failed" | "undecided";
  /** The cases whose runs were all graded, in the order in which they were given. */
  cases: CaseReport[];
  /** The names of the others. */
  unfinished: string[];
  /** Why there are such. `reason` is a code from docs/reasons.md. */
  stopped?: { reason: string; message: string };
  /** Of every leaf, those that got no grade too. Null if a price is unknown. */
  costUsd: number | null;
}

/** Three runs of 0.7 must meet a threshold of 0.7, whatever the sum's rounding. */
const ROUNDING = 1e-9;

export function reportCase(name: string, runs: RunReport[], threshold: number): CaseReport {
  const score = mean(runs.map((run) => run.score));
  return { name, score, passed: score >= threshold - ROUNDING, runs };
}

/** The worst run of a case, and in one line what went wrong in it. */
export function failureOf({ runs }: CaseReport): { sessionId: string; cause: string } | undefined {
  const [worst] = runs.filter(({ score }) => score < 1).sort((a, b) => a.score - b.score);
  if (!worst) return undefined;
  const [grader] = worst.graders.filter((each) => !each.passed).sort((a, b) => b.weight - a.weight);
  const causes = [grader && `${grader.name}: ${grader.explanation}`, worst.error];
  return { sessionId: worst.sessionId, cause: causes.filter(Boolean).join(" ") };
}

export function mean(values: number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

export function totalCost(items: { costUsd: number | null }[]): number | null {
  if (items.some(({ costUsd }) => costUsd === null)) return null;
  return items.reduce((sum, { costUsd }) => sum + (costUsd ?? 0), 0);
}
