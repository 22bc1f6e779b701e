import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { PiRuntime } from "../../harness-lib/index.ts";
import { startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { useLocalLeaves } from "../support/local-leaf.ts";
import { output } from "../support/run.ts";
import { call, effortOf } from "../support/scripts.ts";
import { CLAUDE, claudeEnv } from "../support/vendors.ts";

// What test/harness/definitions.test.ts expects of a leaf, asked of Claude Code.

const model = await startScriptedModel(() => "Done.");
afterAll(() => model.close());
const local = useLocalLeaves();

const markdown = (fields: string, body: string) =>
  `---\ndescription: About\n${fields}\n---\n${body}`;
const skill = (fields: string, body = "SKILL") => ({
  ".claude/skills/care/SKILL.md": markdown(fields, body),
});
const agent = (fields = "") => ({
  ".claude/agents/helper.md": markdown(`name: helper\n${fields}`, "HELPER"),
});
const uname = call("Bash", { command: "uname" });
const load = call("Skill", { skill: "care" });
const task = (more = {}) =>
  call("Agent", {
    subagent_type: "helper",
    description: "Help",
    prompt: "Go.",
    run_in_background: false,
    ...more,
  });

/** Has Claude Code make the calls, and its subagent `inner`. Gives the requests of each. */
async function ask(tree, input: string, outer: object[] = [], inner: object[] = []) {
  const cwd = writeTree(tempDir(), tree);
  const isInner = ({ system }) => system.includes("HELPER");
  model.script = (request) => {
    const next = (isInner(request) ? inner : outer)[request.turn];
    const tools = next && [JSON.parse(JSON.stringify(next).replaceAll("CWD", cwd))];
    return tools ? { tools } : "Done.";
  };
  const approved = ["--allowedTools", "Bash,Read,Edit,Write,Skill,Agent"];
  await output(CLAUDE, ["-p", ...approved], { cwd, env: claudeEnv(model.url), input });
  const requests = model.requests.splice(0);
  return { outer: requests.filter((each) => !isInner(each)), inner: requests.filter(isInner) };
}

test("a skill's effort lasts, and a subagent inherits it unless it or its task has one", async () => {
  const settings = { ".claude/settings.json": '{"effortLevel": "low"}' };
  const tree = { ...settings, ...skill("effort: max"), ...agent() };
  const inherited = await ask(tree, "Hi.", [load, task()]);
  expect(inherited.outer.map(effortOf)).toEqual(["low", "max", "max"]);
  expect(inherited.inner.map(effortOf)).toEqual(["max"]);

  const calls = [task(), task({ model: "haiku", effort: "low" })];
  const { inner } = await ask(agent("effort: xhigh\nmodel: sonnet"), "Hi.", calls);
  expect(inner.map(effortOf)).toEqual(["xhigh", "low"]);
  expect(inner.map((request) => request.model.split("-")[1])).toEqual(["sonnet", "haiku"]);
});

test("a skill's model counts only when it is the entry", async () => {
  const tree = skill("model: sonnet");
  const [asEntry] = (await ask(tree, "/care")).outer;
  const [before, after] = (await ask(tree, "Hi.", [load])).outer;
  expect(asEntry.model).not.toBe(before.model);
  expect(after.model).toBe(before.model);
});

test("what a skill disallows binds the whole run, but not its own embedded commands", async () => {
  const tree = { ...skill("disallowed-tools: Bash(uname:*)", "On !`uname`."), ...agent() };
  const { outer, inner } = await ask(tree, "Hi.", [uname, task(), uname], [load, uname]);
  const denied = ({ results }) => results.map(({ text }) => /has been denied/.test(text));
  expect([outer, inner].map((each) => denied(each.at(-1)))).toEqual([
    [false, false, true],
    [false, true],
  ]);
  expect(inner.at(-1).prompt).toContain("On Linux.");
});

test("an agent has its turns, the text of its skills, and its memory with Read", async () => {
  const tree = {
    ...skill("disallowed-tools: Bash", "On !`uname`."),
    ...agent("maxTurns: 2\nskills: [care, absent]\nmemory: project\ntools: Bash"),
    ".claude/agent-memory/helper/MEMORY.md": "REMEMBERED",
  };
  const { outer, inner } = await ask(tree, "Hi.", [task()], [uname, uname, uname]);
  expect(inner).toHaveLength(2);
  expect(inner[1].results).toMatchObject([{ text: "Linux" }]);
  expect(inner[0].prompt).toContain("On Linux.");
  expect(inner[0].system).toContain("REMEMBERED");
  expect(inner[0].tools).toContain("Read");
  expect(outer.at(-1).results[0].text).toContain("2-turn limit");
});

const file_path = join("CWD", "api/a");
test.each([
  [call("Read", { file_path }), true],
  [call("Write", { file_path: `${file_path}2`, content: "" }), true],
  [call("Edit", { file_path, old_string: "x", new_string: "y" }), true],
  [call("Bash", { command: "cat api/a" }), true],
  [call("Bash", { command: "ls api" }), false],
])("whether %j reveals a subfolder's CLAUDE.md", async (touch, reveals) => {
  const { outer } = await ask({ "api/CLAUDE.md": "NESTED", "api/a": "x" }, "Hi.", [touch]);
  expect(outer.map(({ body }) => JSON.stringify(body).includes("NESTED"))).toEqual([
    false,
    reveals,
  ]);
});

test.each(["haiku", "sonnet", "opus", "fable", "best", "opusplan", "Sonnet[1m]", "fable[1m]"])(
  "the alias %s is the same model in a leaf",
  async (alias) => {
    const [theirs] = (await ask(skill(`model: ${alias}`), "/care")).outer;
    const models = await PiRuntime.create({ baseUrl: local.model.url, default: "sonnet" });
    await local.run({ prompt: "Hi.", model: alias }, { models });
    expect(local.model.requests[0].model).toBe(theirs.model);
  },
);
