import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { act, caseFile, contains, lookFor, play } from "../support/eval-cases.ts";
import { ROOT } from "../support/files.ts";
import { useHarness } from "../support/harness.ts";
import { skill } from "../support/laptop.ts";

const release = useHarness("evals");
const SKILL = ".claude/skills/greet/SKILL.md";
const SEARCH = 'cat seed.txt; grep -rls "SECRET[-]GRADER" /workspace /tmp; echo searched';
let laptop: ReturnType<typeof release.laptop>;

beforeAll(async () => {
  release.model.script = act();
  laptop = release.laptop({
    [SKILL]: skill("Greets", "Hello, $ARGUMENTS."),
    ".claude/evals/greets/prompt.md": "/greet Ada",
    ".claude/evals/greets/graders/polite.md": "---\ntype: regex\n---\nHello, Ada",
    ".claude/evals/hidden/seed.sh": "echo seeded > seed.txt",
    ".claude/evals/hidden/case.yaml": caseFile(
      "hidden",
      play([["Bash", { command: `${SEARCH} | tee made.txt` }]]),
      [
        contains("seeded\\\\nsearched|SECRET-GRADER", { target: "trace" }),
        { type: "file_exists", path: "made.txt" },
        { type: "llm", criteria: lookFor("searched"), focus: { source: "file", path: "made.txt" } },
      ],
      { execution: { allowed_tools: ["Bash"] }, context: { scaffold_script: "seed.sh" } },
    ),
  });
  await laptop.json("push");
});

test("the cases pass in pods that hold no grader", async () => {
  expect(await laptop.json("eval")).toMatchObject({
    verdict: "passed",
    cases: [
      { name: "greets", runs: [{}, {}, {}] },
      { name: "hidden", score: 1 },
    ],
  });
});

test("an edit is not tested until it is in the pool, and then beside the current revision", async () => {
  laptop.write({
    [SKILL]: skill("Greets", "Go away, $ARGUMENTS."),
    ".claude/evals/new/case.yaml": caseFile("new", "/greet Bob", [contains("Go away")]),
  });
  expect((await laptop.promote("eval")).stderr).toContain("promote push --candidate");
  await laptop.json("push", "--candidate");
  const args = ["greets", "n*", "--against", "current", "--junit", "out/evals.xml"];
  const { code, stdout, stderr } = await laptop.promote("eval", ...args);
  expect(code, stderr).toBe(1);
  expect(stdout).toMatch(
    /greets +1\.00 -> 0\.00 +\$0\.001\d -> \$0\.001\d +1\.0 -> 1\.0 +FAIL +worse/,
  );
  expect(stdout).toMatch(/new +0\.00 -> 1\.00 .* pass +within noise/);
  expect(stderr).toContain("greets: polite: /Hello, Ada/ is not in the last message.");
  expect(readFileSync(laptop.path("out/evals.xml"), "utf8")).toContain('tests="2" failures="1"');

  const [, sessionId] = /promote leaves logs (\S+)/.exec(stderr);
  expect((await laptop.promote("leaves", "logs", sessionId)).stdout).toContain("Go away, Ada.");
});

test("the cost limit ends the cases without a verdict", async () => {
  const args = ["hidden", "--runs", "6", "--max-cost", "0.001", "--json"];
  const { code, stdout } = await laptop.promote("eval", ...args);
  expect([code, JSON.parse(stdout)]).toMatchObject([
    1,
    { verdict: "undecided", error: { code: "cost_limit" } },
  ]);
});

test("Ctrl-C cancels the leaves that run and those that wait", async () => {
  const open = async () => (await release.client.list()).filter(({ endedAt }) => !endedAt);
  await expect.poll(open).toEqual([]);
  const asked = Promise.withResolvers();
  release.model.script = () => new Promise(() => asked.resolve());
  const child = spawn(process.execPath, [join(ROOT, "bin/promote.js"), "eval"], {
    cwd: laptop.project,
    env: laptop.env,
    stdio: "ignore",
  });
  const exited = once(child, "exit");
  await asked.promise;
  child.kill("SIGINT");
  expect(await exited).toEqual([1, null]);
  await expect.poll(open).toEqual([]);
});
