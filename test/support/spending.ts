import { expect } from "vitest";

/** A call with this usage costs $0.00105 on a model priced at 3, 15, 0.3 and 3.75. */
export const CALL = { input: 100, output: 10, cacheRead: 750, cacheWrite: 100 };
export const CALL_USD = 0.00105;
export const PRICE = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 };
export const SUBAGENTS = 3;

/** A model for either runtime. It writes a file, and starts subagents that never finish. */
export function spendthrift({ prompt, tools, turn }) {
  const [shell, delegate] = tools.includes("Bash") ? ["Bash", "Agent"] : ["bash", "task"];
  const run = (command: string) => [{ name: shell, input: { command } }];
  const task = { description: "Loop", prompt: "SUBAGENT", subagent_type: "general-purpose" };
  const steps = [
    run("echo half > done.txt"),
    Array.from({ length: SUBAGENTS }, () => ({ name: delegate, input: task })),
  ];
  return { tools: (!prompt.includes("SUBAGENT") && steps[turn]) || run("true"), usage: CALL };
}

/** Checks that a `spendthrift` leaf stopped at its limit, and reports what the model has billed. */
export function expectStoppedAt(limit: number, result, model) {
  expect(result).toMatchObject({ status: "failed", reason: "cost_limit", cause: "leaf" });
  const calls = model.billed.length;
  expect(result.usage).toEqual({
    inputTokens: calls * CALL.input,
    outputTokens: calls * CALL.output,
    cacheReadTokens: calls * CALL.cacheRead,
    cacheWriteTokens: calls * CALL.cacheWrite,
    costUsd: expect.closeTo(calls * CALL_USD, 9),
    turns: calls,
  });
  expect(model.requests.some(({ prompt }) => prompt.includes("SUBAGENT"))).toBe(true);
  // Each conversation can have had one call in flight when the limit was reached.
  const allowed = Math.ceil(limit / CALL_USD);
  expect(calls).toBeGreaterThanOrEqual(allowed);
  expect(calls).toBeLessThanOrEqual(allowed + SUBAGENTS);
}
