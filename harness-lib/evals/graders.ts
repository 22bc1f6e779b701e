import type { CallPattern, Grader, GraderOf } from "../../core/evals/case.ts";
import type { Ruling, Verdict } from "../../core/evals/grade.ts";
import { withheldTools } from "../../core/evals/tools.ts";
import type { Judge } from "../leaf/runtime.ts";
import { CannotGrade } from "./cannot-grade.ts";
import { describeSubject, type Evidence, subjectText } from "./evidence.ts";
import { judgeAgainstBaseline, judgeByCriteria } from "./judged.ts";
import type { LoadedCase } from "./load-case.ts";
import { countMatches, globAsPattern } from "./patterns.ts";

/** Throws only for what is no verdict, such as a judge that does not answer or a pod that is lost. */
export async function applyGrader(
  grader: Grader,
  evidence: Evidence,
  evalCase: LoadedCase,
  judge: Judge,
): Promise<Verdict> {
  const { name, type, weight } = grader;
  try {
    return { name, type, weight, ...(await examine(grader, evidence, evalCase, judge)) };
  } catch (error) {
    if (!(error instanceof CannotGrade)) throw error;
    return { name, type, weight, passed: false, explanation: error.message };
  }
}

function examine(grader: Grader, evidence: Evidence, evalCase: LoadedCase, judge: Judge) {
  const withheld = withheldTools(evalCase.allowedTools);
  switch (grader.type) {
    case "regex":
      return searchText(grader, evidence);
    case "tool_used":
      return countCalls(grader, evidence, withheld);
    case "tool_order":
      return compareOrder(grader, evidence, withheld);
    case "file_exists":
      return findFile(grader, evidence, withheld);
    case "llm":
      return judgeByCriteria(grader, evidence, judge);
    case "baseline":
      return judgeAgainstBaseline(grader, evalCase.text(grader.baseline_file), evidence, judge);
  }
}

async function searchText(grader: GraderOf<"regex">, evidence: Evidence): Promise<Ruling> {
  const { pattern, flags, match, target } = grader;
  const wanted = match.startsWith("count:") ? Number(match.slice("count:".length)) : undefined;
  const [count = 0] = await countMatches(pattern, [await subjectText(target, evidence)], {
    flags,
    most: wanted === undefined ? 1 : Infinity,
    signal: evidence.leaf.signal,
  });
  const [shown, subject] = [`/${pattern}/${flags}`, describeSubject(target)];
  if (wanted !== undefined) {
    const explanation = `${shown} is in ${subject} ${times(count)}, and should be ${times(wanted)}.`;
    return { passed: count === wanted, explanation };
  }
  const isFound = count > 0;
  const passed = isFound === (match === "contains");
  const verdict = isFound && !passed ? ", and should not be" : "";
  return { passed, explanation: `${shown} is ${isFound ? "in" : "not in"} ${subject}${verdict}.` };
}

async function countCalls(
  grader: GraderOf<"tool_used">,
  evidence: Evidence,
  withheld: string[],
): Promise<Ruling> {
  const { min, max = Infinity } = grader;
  const count = (await positionsOf(grader, evidence)).length;
  const called = `${describeCall(grader)} was called ${times(count)}`;
  if (count > max) {
    return { passed: false, explanation: `${called}, and may be at most ${times(max)}.` };
  }
  if (count >= min) return { passed: true, explanation: `${called}.` };
  const explanation = `${called}, and should be at least ${times(min)}.`;
  return { passed: false, explanation: explanation + noteIfWithheld(grader.tool, withheld) };
}

async function compareOrder(
  { before, after }: GraderOf<"tool_order">,
  evidence: Evidence,
  withheld: string[],
): Promise<Ruling> {
  const [first] = await positionsOf(before, evidence);
  const [second] = await positionsOf(after, evidence);
  if (first === undefined || second === undefined) {
    const absent = first === undefined ? before : after;
    const note = noteIfWithheld(absent.tool, withheld);
    return { passed: false, explanation: `${describeCall(absent)} was never called.${note}` };
  }
  const passed = first < second;
  const order = passed ? "came before" : "did not come before";
  return { passed, explanation: `${describeCall(before)} ${order} ${describeCall(after)}.` };
}

async function findFile(
  { path, exists }: GraderOf<"file_exists">,
  { created, leaf }: Evidence,
  withheld: string[],
): Promise<Ruling> {
  const counts = await countMatches(globAsPattern(path), created, { signal: leaf.signal });
  const found = created.find((_, index) => counts[index]);
  if (found !== undefined) {
    return {
      passed: exists,
      explanation: `The run made ${found}${exists ? "" : ", and should not"}.`,
    };
  }
  const note = exists && withheld.includes("Bash") ? noteIfWithheld("Write", withheld) : "";
  return { passed: !exists, explanation: `The run made no file that matches ${path}.${note}` };
}

/** Where among all the run's tool calls those are that fit. */
async function positionsOf({ tool, input_match }: CallPattern, { trace, leaf }: Evidence) {
  const named = trace.calls
    .map((call, position) => ({ ...call, position }))
    .filter((call) => call.tool === tool);
  const inputs = named.map(({ input }) => input);
  const counts = input_match && (await countMatches(input_match, inputs, { signal: leaf.signal }));
  return named.filter((_, index) => !counts || counts[index]).map(({ position }) => position);
}

function describeCall({ tool, input_match }: CallPattern): string {
  return input_match ? `${tool} with /${input_match}/` : tool;
}

function noteIfWithheld(tool: string, withheld: string[]): string {
  return withheld.includes(tool) ? ` The case's allowed_tools lacks ${tool}.` : "";
}

function times(count: number): string {
  return count === 1 ? "once" : `${count} times`;
}
