import { expect, test } from "vitest";
import { PromoteError } from "../../core/error.ts";
import { act, caseFile, contains, lookFor, play, rubric, subagent } from "../support/eval-cases.ts";
import { useLocalLeaves } from "../support/local-leaf.ts";

const local = useLocalLeaves();
const ANY_TOOL = { execution: { allowed_tools: ["Bash", "Write"] } };
const REFUSED = { error: { status: 401, message: "The key is revoked." } };

async function runCase(
  prompt,
  graders,
  { more = {}, files = {}, script = act(), ...options } = {},
) {
  const bundle = await local.pushBuilt({
    ".claude/skills/greet/SKILL.md": "---\ndescription: Greets\n---\nGreet $ARGUMENTS.",
    ".claude/evals/one/case.yaml": caseFile("one", prompt, graders, more),
    ...files,
  });
  local.model.script = script;
  const result = await local.run({ evalCase: "one" }, { bundle, ...options });
  return { ...result, passed: result.grade?.graders.map(({ passed }) => passed) };
}

test("a run is scored by the weights of the graders that pass, and its transcript says why", async () => {
  const result = await runCase("/greet Ada", [
    contains("Greet Ada", { weight: 3 }),
    contains("Bob"),
  ]);
  expect(result).toMatchObject({ status: "responded", grade: { score: 0.75, turns: 1 } });
  expect(result.events.at(-1).message).toBe(
    "The grader g1 failed: /Bob/ is not in the last message.",
  );
});

test("graders see what the transcript cuts off", async () => {
  const command = `: ${"x".repeat(5000)}; printf '%05000d%s%s' 0 nee dle # far-end`;
  const graders = [
    { type: "tool_used", tool: "Bash", input_match: "far-end" },
    contains("needle", { target: "trace" }),
  ];
  const result = await runCase(play([["Bash", { command }]]), graders, { more: ANY_TOOL });
  expect(result.passed).toEqual([true, true]);
  expect(JSON.stringify(result.events.slice(0, -2))).not.toMatch(/far-end|needle/);
});

test("the scaffold has its fixtures, and nothing that grades ever enters the sandbox", async () => {
  const search = 'grep -rl "SECRET[-]" "$HOME/.." "$HOME/.claude/skills/.."';
  const result = await runCase(
    play([
      ["Bash", { command: `${search}; ls .. | grep fixtures; cat seen; git log --format=%s` }],
    ]),
    [
      contains("SECRET-PATTERN", { match: "not_contains", target: "trace" }),
      { type: "baseline", baseline_file: "./old.jsonl", criteria: rubric("PASS") },
      { type: "file_exists", path: "**", exists: false },
    ],
    {
      more: { ...ANY_TOOL, context: { scaffold_script: "set up.sh" } },
      files: {
        ".claude/skills/peek/SKILL.md": "Read .claude/evals/one/case.yaml first.",
        ".claude/evals/one/old.jsonl": '{"text":"SECRET-BASELINE"}',
        ".claude/evals/one/graders/extra.md": "---\ntype: regex\n---\nSECRET-FILE|Done",
        ".claude/evals/two/case.yaml": caseFile("two", "Hi", [contains("SECRET-OTHER")]),
        ".claude/evals/shared/a.txt": "shared\n",
        ".claude/evals/one/b.txt": "own\n",
        ".claude/evals/one/set up.sh": `here=$(dirname "$0")
          { cat "$here/../shared/a.txt" "$here/b.txt"; ${search}; } > seen
          git init -q && git add seen && git commit -qm Seeded`,
      },
    },
  );
  expect(result.events.find(({ type }) => type === "tool_result").output.trim()).toBe(
    "shared\nown\nSeeded",
  );
  expect(result.passed).toEqual([true, true, true, true]);
});

test("a scaffold that fails scores 0, with no model call", async () => {
  const result = await runCase("Hi", [contains("x", { match: "not_contains" })], {
    more: { context: { scaffold_script: "s.sh" } },
    files: { ".claude/evals/one/s.sh": "echo No such remote >&2; exit 3" },
  });
  expect(result).toMatchObject({
    reason: "scaffold_failed",
    grade: { score: 0, error: "s.sh exited with 3: No such remote" },
  });
  expect(local.model.requests).toEqual([]);
});

test.each([
  ["a copy", "mv .claude ../tmp/"],
  ["a clone's history", "git init -q && git add . && git commit -qm A && rm -r .claude"],
])("a scaffold may not leave the case's graders in %s", async (_, script) => {
  const result = await runCase("Hi", [contains("Hi")], {
    more: { context: { scaffold_script: "s.sh" } },
    files: {
      ".claude/evals/one/s.sh": `mkdir -p .claude/evals/one && touch .claude/evals/one/a; ${script}`,
    },
  });
  expect(result.grade).toMatchObject({ score: 0, error: expect.stringContaining("its graders") });
});

test("a case sets the model, variables and system prompt, beside the bundle's own", async () => {
  const execution = {
    model: "opus",
    env: { EVAL_MODE: "it's $on" },
    append_system_prompt: "Be terse.",
    allowed_tools: ["Bash"],
  };
  const result = await runCase(
    play([["Bash", { command: 'echo "$EVAL_MODE $LEVEL"' }]]),
    [contains("it's \\$on 2", { target: "trace" })],
    { more: { execution }, files: { ".claude/settings.json": { env: { LEVEL: "2" } } } },
  );
  expect(result.passed).toEqual([true]);
  const [{ model, system, tools }] = local.model.requests;
  expect([model, system]).toEqual(["large", expect.stringContaining("Be terse.")]);
  expect(tools.filter((name) => /bash|write|edit/.test(name))).toEqual(["bash"]);
});

test("a tool that the case does not list is withheld, from subagents too, and the grader says so", async () => {
  const result = await runCase(play([subagent("Hi")]), [{ type: "tool_used", tool: "Bash" }]);
  expect(local.model.requests.flatMap(({ tools }) => tools)).not.toContain("bash");
  expect(result.grade.graders[0].explanation).toContain("allowed_tools lacks Bash");
});

test("a pattern that backtracks without end is stopped, and fails only its own grader", async () => {
  const result = await runCase(play([], `${"a".repeat(60)}!`), [
    contains("^(a+)+$"),
    contains("!"),
  ]);
  expect(result.passed).toEqual([false, true]);
  expect(result.grade.graders[0].explanation).toContain("was stopped after");
});

test("a judge's calls are metered with the leaf, and a third vote is cast only to break a tie", async () => {
  const result = await runCase(
    play([], "A fine answer"),
    [
      { type: "llm", criteria: lookFor("A fine answer") },
      { type: "llm", criteria: rubric("PASS", "FAIL", "FAIL") },
    ],
    { models: await local.modelsWith({ aliases: { sonnet: "medium", judge: "large" } }) },
  );
  expect(result.passed).toEqual([true, false]);
  expect(local.model.requests.map(({ model }) => model)).toEqual([
    "medium",
    ...Array(5).fill("large"),
  ]);
  expect(result.usage.costUsd).toBeCloseTo(0.00045 + 5 * 0.0045, 8);
  expect([result.usage.turns, result.grade.turns]).toEqual([6, 1]);
});

test("a run that passes its time is graded on what it did, once its tool has been ended", async () => {
  const execution = { allowed_tools: ["Bash"], timeout_seconds: 5 };
  const result = await runCase(
    play([["Bash", { command: "sleep 600" }]]),
    [contains("^Step 1"), contains("Done")],
    { more: { execution } },
  );
  expect(result).toMatchObject({ reason: "timed_out", passed: [true, false], removed: true });
});

const failing = (when, reply) => {
  const script = act();
  return (request) => (when(request) ? reply : script(request));
};

test.each([
  ["the agent's model", failing(() => true, REFUSED)],
  ["a subagent's model", failing(({ prompt }) => prompt.includes("PART"), REFUSED)],
  ["the judge", failing(({ tools }) => tools.length === 0, REFUSED)],
  ["a model that is overloaded", failing(() => true, { error: { status: 529, message: "" } }), 1],
  ["a model that keeps silent", failing(() => true, new Promise(() => {})), 1],
])("there is no grade after a failure of %s", async (_, script, timeout_seconds = 300) => {
  const graders = [
    contains("x", { match: "not_contains" }),
    { type: "llm", criteria: rubric("PASS") },
  ];
  const more = { execution: { timeout_seconds } };
  const result = await runCase(play([subagent("PART")]), graders, { script, more });
  expect([result.reason, result.grade]).toEqual(["model_error", undefined]);
});

test("there is no grade for a leaf that is cancelled", async () => {
  const stop = new AbortController();
  const script = () => {
    stop.abort(new PromoteError("cancelled", "Stop."));
    return "Done.";
  };
  const result = await runCase("Hi", [contains("Done")], { script, signal: stop.signal });
  expect([result.reason, result.grade]).toEqual(["cancelled", undefined]);
});

test("a case that the bundle lacks is refused with those that it has", async () => {
  const bundle = await local.pushBuilt({
    "CLAUDE.md": "Hi",
    ".claude/evals/one/case.yaml": caseFile("one", "Hi", [contains("x")]),
  });
  await expect(local.run({ evalCase: "two" }, { bundle })).rejects.toThrow(/"two". It has: one/);
});
