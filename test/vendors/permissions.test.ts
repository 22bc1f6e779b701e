import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { listField } from "../../core/claude/frontmatter.ts";
import { PermissionRules } from "../../core/claude/permissions.ts";
import { CLAUDE_NAMES, mayStart, mayUse } from "../../harness-lib/runtimes/pi/agents.ts";
import { type ModelRequest, startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { DENY_CASES, DENY_FILES, DENY_RULES } from "../support/deny-cases.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { output } from "../support/run.ts";
import { CLAUDE, claudeEnv } from "../support/vendors.ts";

const model = await startScriptedModel(() => "Done.");
afterAll(() => model.close());

const COMMON = ["bash", "read", "write", "edit", "task", "skill"];

const delegate = (subagent_type: string) => ({
  name: "Agent",
  input: { subagent_type, description: "A task", prompt: "INNER", run_in_background: false },
});

/** Has Claude Code make the calls, with every approval given, and gives its last request. */
async function ask(cwd: string, calls: object[], ...args: string[]) {
  let last: ModelRequest;
  model.script = (request) => {
    if (!request.prompt.includes("OUTER")) return "Done.";
    last = request;
    const next = calls[request.results.length];
    return next ? { tools: [next] } : "Done.";
  };
  const approved = ["--permission-mode", "default", "--allowedTools", "Bash,Read,Edit,Write"];
  await output(CLAUDE, ["-p", ...args, ...approved], {
    cwd,
    env: claudeEnv(model.url),
    input: "OUTER",
  });
  return last;
}

test("Claude Code denies the calls that a leaf denies", async () => {
  const settings = JSON.stringify({ permissions: { deny: DENY_RULES } });
  const cwd = writeTree(tempDir(), { ...DENY_FILES, ".claude/settings.json": settings });
  const calls = DENY_CASES.map(([name, argument]) => {
    if (name === "Agent") return delegate(argument);
    if (name === "Bash") return { name, input: { command: argument } };
    const file_path = argument.startsWith("~") ? argument : join(cwd, argument);
    return { name, input: name === "Write" ? { file_path, content: "a" } : { file_path } };
  });
  const { results } = await ask(cwd, calls);
  const denied = results.map(({ text, isError }) => isError && /den(y|ied)|blocked/.test(text));
  expect(DENY_CASES.map(([name, argument], at) => [name, argument, denied[at]])).toEqual(
    DENY_CASES,
  );
});

test.each([
  ["tools", "Bash(git:*), Agent(Explore, Plan)"],
  ["tools", "Read, NotebookEdit, MultiEdit, SlashCommand, bash, Task"],
  ["disallowedTools", "Bash(rm:*), NotebookEdit, MultiEdit"],
])("an agent with %s: %s can do what it can in Claude Code", async (field, list) => {
  const file = `---\nname: a\ndescription: A\n${field}: ${list}\n---\nWork.\n`;
  const cwd = writeTree(tempDir(), { ".claude/agents/a.md": file });
  const calls = [
    { name: "Bash", input: { command: "touch a" } },
    delegate("general-purpose"),
    delegate("Plan"),
  ];
  const { tools, results } = await ask(cwd, calls, "--agent", "a");

  const agent = { [field]: listField(list) };
  expect(COMMON.filter((tool) => mayUse(agent, tool))).toEqual(
    COMMON.filter((tool) => tools.includes(CLAUDE_NAMES[tool][0])),
  );
  expect([
    mayUse(agent, "bash"),
    mayStart(agent, "general-purpose"),
    mayStart(agent, "Plan"),
  ]).toEqual(results.map(({ isError }) => !isError));
});

test.each([
  ["blockReadsOutsideWorkingDirectories", [true, true, false, false]],
  ["blockWritesOutsideWorkingDirectories", [false, false, true, false]],
])("%s refuses the same calls, and a later file cannot lift it", async (key, refused) => {
  const outside = writeTree(tempDir(), { file: "a" });
  const cwd = writeTree(tempDir(), {
    ".claude/settings.json": JSON.stringify({ permissions: { [key]: true } }),
    ".claude/settings.local.json": JSON.stringify({ permissions: { [key]: false } }),
  });
  const { results } = await ask(cwd, [
    { name: "Read", input: { file_path: `${outside}/file` } },
    { name: "Bash", input: { command: `cat ${outside}/file` } },
    { name: "Write", input: { file_path: `${outside}/new`, content: "a" } },
    { name: "Bash", input: { command: `echo a >${outside}/other` } },
  ]);
  expect(results.map(({ isError }) => isError)).toEqual(refused);
});

test.each(["Edit", "Write", "Read", "Bash(*)", "Sk*"])(
  "denying %s removes the same tools",
  async (rule) => {
    const settings = JSON.stringify({ permissions: { deny: [rule] } });
    const { tools } = await ask(writeTree(tempDir(), { ".claude/settings.json": settings }), []);
    const denied = new PermissionRules([{ kind: "deny", rules: [rule] }], {
      resolve: (path) => path,
    });
    expect(COMMON.filter((tool) => !denied.withholds(CLAUDE_NAMES[tool][0]))).toEqual(
      COMMON.filter((tool) => tools.includes(CLAUDE_NAMES[tool][0])),
    );
  },
);
