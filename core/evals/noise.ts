import { mean } from "./report.ts";

/** A difference counts if chance would give it at most this often. Three runs a side can just reach it. */
export const MOST_CHANCE = 0.1;
/** Scores are compared in whole hundredths, which keeps the number of possible sums small. */
const STEPS = 100;

/** From each possible sum to how likely it is. */
type Distribution = Map<number, number>;

/** The scores of one case's runs on two revisions. */
export type ScorePair = [before: number[], after: number[]];

/**
 * How often the scores would differ this much, either way, if the two revisions behaved alike. It is
 * an exact permutation test: within each case, every way to deal its runs to the two sides counts.
 */
export function chanceOfDifference(cases: ScorePair[]): number {
  let sums: Distribution = new Map([[0, 1]]);
  let observed = 0;
  let expected = 0;
  for (const [before, after] of cases.map((pair) => pair.map(inSteps) as ScorePair)) {
    const all = [...before, ...after];
    sums = added(sums, sumsOfChoosing(after.length, all));
    observed += after.reduce((sum, score) => sum + score, 0);
    expected += mean(all) * after.length;
  }
  const gap = Math.abs(observed - expected) - 1e-6;
  const asFar = [...sums].filter(([sum]) => Math.abs(sum - expected) >= gap);
  return Number(asFar.reduce((total, [, chance]) => total + chance, 0).toPrecision(6));
}

function inSteps(scores: number[]): number[] {
  return scores.map((score) => Math.round(score * STEPS));
}

function sumsOfChoosing(count: number, scores: number[]): Distribution {
  // For each number of scores that have been chosen, in how many ways each sum comes about.
  let ways: Distribution[] = [new Map([[0, 1]])];
  for (const score of scores) {
    const next = [...ways.map((each) => new Map(each)), new Map()].slice(0, count + 1);
    for (const [chosen, target] of next.entries()) {
      for (const [sum, times] of ways[chosen - 1] ?? []) addTo(target, sum + score, times);
    }
    ways = next;
  }
  const last = [...(ways[count] ?? [])];
  const total = last.reduce((sum, [, times]) => sum + times, 0);
  return new Map(last.map(([sum, times]) => [sum, times / total]));
}

function added(one: Distribution, other: Distribution): Distribution {
  const sums: Distribution = new Map();
  for (const [a, chanceOfA] of one) {
    for (const [b, chanceOfB] of other) addTo(sums, a + b, chanceOfA * chanceOfB);
  }
  return sums;
}

function addTo(distribution: Distribution, sum: number, amount: number): void {
  distribution.set(sum, (distribution.get(sum) ?? 0) + amount);
}
