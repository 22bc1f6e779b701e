import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { type Script, startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { ROOT, readTree, writeTree } from "../support/files.ts";
import { laptop } from "../support/laptop.ts";
import { run } from "../support/run.ts";
import { CLAUDE, claudeEnv } from "../support/vendors.ts";
import { withWorkflows } from "../support/workflows.ts";

const args = { word: "hello" };

const script: Script = ({ prompt, tools, results }) => {
  if (prompt.includes("RUN THE TOUR")) {
    return results.length > 0
      ? "ok"
      : { tools: [{ name: "Workflow", input: { name: "tour", args } }] };
  }
  if (prompt.includes("ERROR")) return { error: { status: 400, message: "on purpose" } };
  if (!prompt.includes("COUNT")) return /SAY (\w+)/.exec(prompt)?.[1] ?? "Who can say?";
  if (!tools.includes("StructuredOutput")) return '{"n": 3}';
  return results.length > 0 ? "ok" : { tools: [{ name: "StructuredOutput", input: { n: 3 } }] };
};

test("scripts in Claude Code's dialect return the same values here as there", async () => {
  const model = await startScriptedModel(script);
  onTestFinished(model.close);
  const { HOME, ...env } = claudeEnv(model.url);
  const p = withWorkflows(laptop({}, env));
  writeTree(p.path(".claude/workflows"), readTree(join(ROOT, "fixtures/workflows")));

  const claude = await run(CLAUDE, ["-p", "--allowedTools=Workflow"], {
    cwd: p.project,
    env: p.env,
    input: "RUN THE TOUR",
  });
  const last = model.requests.findLast(({ prompt }) => prompt.includes("RUN THE TOUR"));
  const notice = /<result>(.*)<\/result>/s.exec(last.prompt)?.[1];
  expect(
    notice,
    `${claude.stderr}${last.results[0]?.text}${last.prompt.slice(-1500)}`,
  ).toBeDefined();
  const there = JSON.parse(notice);
  expect(there.agents.slice(0, 2)).toEqual(["hello", { n: 3 }]);

  const here = await p.launch("tour", "--args", JSON.stringify(args)).done;
  expect(here.result).toEqual(there);
});
