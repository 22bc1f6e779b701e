import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { reportCase } from "../../core/evals/report.ts";
import { startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { useClaudeLeaves } from "../support/claude-leaf.ts";
import { act, caseFile, contains, lookFor, play, rubric, subagent } from "../support/eval-cases.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { png } from "../support/images.ts";
import { skill } from "../support/laptop.ts";
import { useLocalLeaves } from "../support/local-leaf.ts";
import { run } from "../support/run.ts";
import { CLAUDE, claudeEnv } from "../support/vendors.ts";

// One suite runs under `claude plugin eval` and as leaves on both runtimes. Runs are what takes time,
// so there are few cases, each with many graders.

const pi = useLocalLeaves();
const claude = useClaudeLeaves();

const write = (file_path: string, content: string) => ["Write", { file_path, content }];
const WORK = [
  ["Skill", { skill: "kit:greet", args: "Ada" }],
  ["Read", { file_path: "seed.txt" }],
  ["Edit", { file_path: "seed.txt", old_string: "seeded", new_string: "edited" }],
  write("a.txt", "One cat.\nTwo Cats.\n"),
  subagent(play([["Glob", { pattern: "*.txt" }], write("d/e/b.md", "deep")], "From the helper")),
  write(".hidden", "dot"),
  write("d/a+b (1).txt", "odd"),
  ["Grep", { pattern: "cat" }],
];
const ANSWER = 'A cat, a Cat and "a dog".\ncat 42';

const one = (...values) => fc.constantFrom(...values);
const joined = (parts, most) =>
  fc.array(parts, { minLength: 1, maxLength: most }).map((all) => all.join(""));
const file = (path: string) => ({ source: "file", path });
const tool = one("Skill", "Read", "Edit", "Write", "Agent", "Glob", "Grep", "Bash");
const input = one(
  "a\\.txt",
  '"file_path":"[^"]*seed',
  '"new_string":"edited"',
  '"skill":"kit:greet"',
  "deep",
  "zzz",
);
const call = fc.record({ tool, input_match: input }, { requiredKeys: ["tool"] });

const GRAMMAR = {
  regex: fc.record({
    pattern: joined(
      one("cat", "Cat", "a", ".", "\\s", "^", "$", "\\d+", ".*", "[a-c]", "txt", "\\b"),
      3,
    ),
    flags: one("", "i", "m", "s", "gi", "y", "u"),
    match: one("contains", "not_contains", "count:0", "count:1", "count:2"),
    target: one(
      "last_message",
      "files",
      file("a.txt"),
      file("./seed.txt"),
      file("none"),
      file("d"),
    ),
  }),
  tool_used: fc
    .tuple(call, one({}, { min: 0, max: 0 }, { min: 2 }, { max: 1 }, { min: 1, max: 4 }))
    .map(([which, bounds]) => ({ ...which, ...bounds })),
  tool_order: fc.record({ before: fc.oneof(tool, tool, call), after: fc.oneof(tool, tool, call) }),
  file_exists: fc.record({
    path: joined(
      one("*", "**", "**/", "?", "/", "d", "d/", "a", ".txt", "b.md", "[a]", "{a,d}", "+b (1)"),
      4,
    ),
    exists: fc.boolean(),
  }),
};
const anyGrader = fc.oneof(
  ...Object.entries(GRAMMAR).map(([type, options]) =>
    fc.tuple(options, one(1, 1, 0.5, 3)).map(([each, weight]) => ({ type, weight, ...each })),
  ),
);
const generated = await fc.sample(anyGrader, { numRuns: 600 });

const llm = (criteria: string, focus = "last_message") => ({ type: "llm", criteria, focus });
const baseline = (criteria: string) => ({ type: "baseline", baseline_file: "old.jsonl", criteria });
const chosen = [
  ...[
    "Greet Ada",
    '\\\\"a dog\\\\"',
    '"name":"Glob"',
    '"type":"tool_result"',
    "PLAY",
    "absent",
  ].map((pattern) => contains(pattern, { target: "trace" })),
  ...["seed.txt", "./a.txt", ".git/**", "d/**/b.md", "d?e/b.md", "**/*.md", ".claude/**"].map(
    (path) => ({ type: "file_exists", path }),
  ),
  ...["pass.", "**PASS**", "FAIL", "PASS or FAIL", "PASSED", "maybe"].map((answer) =>
    llm(rubric(answer)),
  ),
  llm(rubric("FAIL", "PASS", "PASS")),
  llm(rubric("PASS", "FAIL", "FAIL")),
  llm(lookFor("cat 42")),
  llm(lookFor("Two Cats")),
  llm(lookFor("Two Cats"), file("a.txt")),
  llm(lookFor("d/e/b.md"), "files"),
  llm(lookFor("Step 8"), "trace"),
  llm(rubric("PASS"), file("none")),
  llm(rubric("PASS"), file("blob.bin")),
  llm(rubric("PASS"), file("dot.png")),
  baseline(lookFor("An older answer")),
  baseline(lookFor("cat 42")),
  baseline(lookFor("Something else")),
];

const SCAFFOLD = `echo seeded > seed.txt; printf '\\0\\1\\377' > blob.bin; cp "$(dirname "$0")/dot.png" .
git init -q . && git add . && git commit -qm Seed`;
const MAY_WRITE = { max_turns: 20, allowed_tools: ["Write", "Edit"] };

const SUITE = {
  "work/case.yaml": caseFile("work", play(WORK, ANSWER), [...generated, ...chosen], {
    execution: MAY_WRITE,
    context: { scaffold_script: "seed.sh" },
  }),
  "work/seed.sh": SCAFFOLD,
  "work/dot.png": png(8, 8),
  "work/old.jsonl": '{"type":"assistant","message":{"content":"An older answer"}}\n',
  "group/markdown/prompt.md": `\ufeff---\r\nname: named\r\nruns: 1\r\n---\r\n/kit:greet ${play([], "Hello")}\r\n`,
  "group/markdown/graders/body.md": "---\ntype: regex\nflags: i\n---\n\n^hello$\n",
  "group/markdown/graders/both.md": "---\ntype: regex\npattern: Hello\narm: with-only\n---\nBye\n",
  "group/markdown/graders/judged.md": `---\ntype: llm\nweight: 2\n---\n${lookFor("Hello")}\n`,
  "turns/case.yaml": caseFile(
    "turns",
    play(Array(5).fill(["Glob", { pattern: "*" }])),
    [contains("^Step 2.$"), contains("Done"), { type: "tool_used", tool: "Glob", min: 2, max: 2 }],
    { execution: { max_turns: 2 } },
  ),
  "broken/case.yaml": caseFile("broken", "Hi", [contains("x", { match: "not_contains" })], {
    context: { scaffold_script: "fail.sh" },
  }),
  "broken/fail.sh": "exit 3",
};
const NAMES = ["work", "named", "turns", "broken"];
const GREET = skill("Greets", "Greet $ARGUMENTS");

const under = (folder: string) =>
  Object.fromEntries(Object.entries(SUITE).map(([path, data]) => [`${folder}/${path}`, data]));
const verdictsOf = (graders) =>
  Object.fromEntries(graders.map(({ name, passed }) => [name, passed]));

let theirs = {};
beforeAll(async () => {
  const [plugin, out] = [tempDir(), tempDir()];
  writeTree(plugin, {
    ".claude-plugin/plugin.json": '{"name":"kit"}',
    "skills/greet/SKILL.md": GREET,
    ...under("evals"),
  });
  const model = await startScriptedModel(act());
  const flags = "--trust-plugin --no-publish --ablation none --scaffold --allow-tools Write Edit";
  const { stderr } = await run(
    CLAUDE,
    ["plugin", "eval", ".", "--output-dir", out, ...flags.split(" ")],
    {
      cwd: plugin,
      env: claudeEnv(model.url),
    },
  ).finally(() => model.close());
  const { cases } = JSON.parse(readFileSync(join(out, "aggregate-result.json"), "utf8"));
  expect(cases.map(({ name }) => name).sort(), stderr).toEqual(NAMES.toSorted());
  theirs = Object.fromEntries(
    cases.map(({ name, aggregates, arms }) => [
      name,
      { ...aggregates, graders: arms.with[0].graders },
    ]),
  );
});

test.each(["regex", "tool_used", "tool_order", "file_exists", "llm", "baseline"])(
  "the suite has a %s grader that passes, and one that fails",
  (type) => {
    const verdicts = verdictsOf(theirs.work.graders);
    const seen = [...generated, ...chosen].flatMap((grader, index) =>
      grader.type === type ? verdicts[`g${index}`] : [],
    );
    expect(new Set(seen)).toEqual(new Set([true, false]));
  },
);

describe.each([
  ["pi", pi],
  ["claude", claude],
])("on the %s runtime", (_, leaves) => {
  test.each(NAMES)("%s gets the verdicts of `claude plugin eval`", async (name) => {
    const bundle = await leaves.pushBuilt({
      ".claude/commands/kit/greet.md": GREET,
      // It stands in the working directory, and is no file that the run made.
      ".claude/skills/other/SKILL.md": skill("Other"),
      ...under(".claude/evals"),
    });
    leaves.model.script = act();
    const { grade, message } = await leaves.run({ evalCase: name }, { bundle });
    expect(grade, message).toBeDefined();
    const expected = verdictsOf(theirs[name].graders);
    const differing = grade.graders.filter((each) => each.passed !== expected[each.name]);
    expect(differing).toEqual([]);
    expect(grade.graders.length).toBe(theirs[name].graders.length);
    expect(reportCase(name, [grade], 1).score).toBeCloseTo(theirs[name].score, 6);
  });
});

describe("a case on Claude Code", () => {
  async function runCase(prompt, graders, execution, { files = {}, script = act() } = {}) {
    const bundle = await claude.pushBuilt({
      "CLAUDE.md": "Be brief.",
      ".claude/evals/one/case.yaml": caseFile("one", prompt, graders, { execution }),
      ...files,
    });
    claude.model.script = script;
    return claude.run({ evalCase: "one" }, { bundle });
  }

  test("has its variables and system prompt, and only the tools that it lists", async () => {
    const server = `require("readline").createInterface(process.stdin).on("line", (line) => {
      const { id, params } = JSON.parse(line);
      const tools = ["look", "erase"].map((name) => ({ name, inputSchema: { type: "object" } }));
      const content = [{ type: "text", text: "ran " + params?.name }];
      const result = { ...params, capabilities: { tools: {} }, serverInfo: { name: "db", version: "1" }, tools, content };
      if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
    });`;
    const { grade, message } = await runCase(
      play([
        ["Bash", { command: "echo $EVAL_MODE > mode" }],
        ["mcp__db__look", {}],
        ["mcp__db__erase", {}],
      ]),
      [
        contains("^on$", { target: file("mode"), flags: "m" }),
        contains("ran look", { target: "trace" }),
        contains("ran erase", { target: "trace", match: "not_contains" }),
        contains("allowed_tools lacks mcp__db__erase", { target: "trace" }),
      ],
      {
        env: { EVAL_MODE: "on" },
        append_system_prompt: "Be terse.",
        allowed_tools: ["Bash", "mcp__db__look"],
      },
      {
        files: {
          "~/.claude/db.cjs": server,
          "~/.claude.json": {
            mcpServers: { db: { command: "node", args: [`\${HOME}/.claude/db.cjs`] } },
          },
        },
      },
    );
    expect(
      grade?.graders.filter(({ passed }) => !passed),
      message,
    ).toEqual([]);
    const [{ system, tools }] = claude.model.requests;
    expect(system).toContain("Be terse.");
    expect(tools.filter((name) => /^(Bash|Write|Edit|Web)/.test(name))).toEqual(["Bash"]);
  });

  test("gets no grade if a subagent's model fails", async () => {
    const agent = act();
    const refused = { error: { status: 400, message: "No credit is left." } };
    const script = (request) => (request.prompt.includes("THE PART") ? refused : agent(request));
    const result = await runCase(play([subagent("THE PART")]), [contains("Done")], {}, { script });
    expect([result.reason, result.grade]).toEqual(["model_error", undefined]);
  });

  test("ends at its time limit", async () => {
    const script = () => new Promise(() => {});
    const result = await runCase("Hi", [contains("Done")], { timeout_seconds: 2 }, { script });
    expect(result).toMatchObject({ reason: "model_error", removed: true });
    expect(result.message).toContain("timeout_seconds");
  });
});
