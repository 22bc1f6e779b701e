import { expect, test } from "vitest";
import { useClaudeLeaves } from "../support/claude-leaf.ts";
import { call, orders, outputsOf } from "../support/scripts.ts";

const local = useClaudeLeaves();
const bash = (command: string, more = {}) => call("Bash", { command, ...more });
const finding = (title: string) => call("mcp__promote__report_finding", { title, body: "Why." });

test("runs tools in the leaf's directory, and gives the answer, findings and a transcript", async () => {
  const result = await local.run({ prompt: orders(bash("pwd"), finding("Learned"), finding("")) });
  expect(outputsOf(result)).toEqual([
    `${result.dir}/work`,
    "Recorded.",
    expect.stringMatching(/^ERROR .*title/s),
  ]);
  expect(result.findings).toEqual([{ title: "Learned", body: "Why." }]);
  expect(result.events.slice(0, 2)).toEqual([
    { type: "tool_call", tool: "Bash", input: '{"command":"pwd"}' },
    { type: "tool_result", tool: "Bash", output: `${result.dir}/work`, isError: false },
  ]);
  expect(result.events.at(-1)).toEqual({ type: "text", text: result.text });
  expect(local.model.requests[0].tools).toContain("mcp__promote__report_finding");
  expect(result.removed).toBe(true);
});

test("a start check calls no model", async () => {
  expect(await local.run({ startCheck: true })).toMatchObject({ status: "responded" });
  expect(local.model.requests).toEqual([]);
});
