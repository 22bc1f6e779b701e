import { chmodSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import * as fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { PermissionRules } from "../../core/claude/permissions.ts";
import { startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { output } from "../support/run.ts";
import { MARKER_PROGRAM, shellCases } from "../support/shell-grammar.ts";
import { CLAUDE, claudeEnv } from "../support/vendors.ts";

// Every difference that is stated here is also in docs/permissions.md.

const model = await startScriptedModel(() => "Done.");
afterAll(() => model.close());

function project(permissions: object, files = {}) {
  const settings = JSON.stringify({ permissions });
  const cwd = writeTree(tempDir(), {
    ...files,
    "bin/marker": MARKER_PROGRAM,
    ".claude/settings.json": settings,
  });
  chmodSync(join(cwd, "bin/marker"), 0o755);
  return cwd;
}

/** Has one run of Claude Code make all the calls, with every approval given. Says which it refused. */
async function refusedByClaudeCode(cwd: string, calls: { name: string; input: object }[]) {
  let last: { content: { id: string; tool_use_id: string }[] }[];
  model.script = ({ prompt, turn, body }) => {
    if (!prompt.includes("OUTER")) return "Done.";
    last = body.messages;
    return turn === 0 ? { tools: calls } : "Done.";
  };
  const approved = ["--permission-mode", "default", "--allowedTools", "Bash,Read,Edit,Write"];
  const env = claudeEnv(model.url, { PATH: `${cwd}/bin:/usr/bin:/bin`, SHELL: "/bin/bash" });
  await output(CLAUDE, ["-p", ...approved], { cwd, env, input: "OUTER" });
  // Results do not come in the order of their calls.
  const blocks = last.flatMap(({ content }) => content);
  const uses = blocks.filter(({ type }) => type === "tool_use");
  expect(uses).toHaveLength(calls.length);
  return uses.map(({ id }) => {
    const { is_error = false, content } = blocks.find(({ tool_use_id }) => tool_use_id === id);
    return is_error && !String(content).startsWith("Exit code");
  });
}

function refusedInLeaf(kind: string, rules: string[], check: (rules: PermissionRules) => void) {
  const resolve = (path: string) => posix.resolve("/work", path.replace(/^~/, "/home"));
  try {
    check(new PermissionRules([{ kind, rules }], { resolve }));
    return false;
  } catch (error) {
    expect(error.message).toContain("denied by the rule");
    return true;
  }
}

const bash = (command: string) => ({ name: "Bash", input: { command } });

/** Where Claude Code runs a program that a rule forbids. A leaf refuses. */
const MISSED_BY_CLAUDE_CODE = [
  "$'\\155arker' #",
  "{marker,#}",
  "stdbuf -o L marker #",
  "find bin -maxdepth 0 -exec marker # \\;",
  "timed",
  "coprocess",
  "subscript",
  "[[ =~ ]]",
  "eval",
  "bash -c",
  "bash's input",
  "trap",
];

test.each(["deny", "ask"])(
  "permissions.%s finds a program in each position of the grammar, though a rule allows it",
  async (kind) => {
    const rules = ["Bash(marker:*)"];
    const cwd = project({ [kind]: rules, allow: rules }, { ran: "" });
    const generated = await shellCases(150);
    const theirs = await refusedByClaudeCode(
      cwd,
      generated.map(({ script }) => bash(script)),
    );
    const ran = readFileSync(join(cwd, "ran"), "utf8").split("\n");
    const cases = generated.map((each, at) => ({
      ...each,
      theirs: theirs[at],
      ours: refusedInLeaf(kind, rules, (leaf) => leaf.checkCommand(each.script)),
    }));
    expect(cases.filter(({ ours, runsMarker }) => ours !== runsMarker)).toEqual([]);
    expect(cases.filter(({ ours, id }) => !ours && ran.includes(id))).toEqual([]);

    const differing = cases.filter(({ ours, theirs }) => ours !== theirs);
    const alone = differing.filter(({ isNested }) => !isNested);
    expect(alone.map(({ path }) => path.at(-1))).toEqual(MISSED_BY_CLAUDE_CODE);
    // Within another command, Claude Code also loses sight of what `xargs -I` or a variable runs.
    const missedWhenNested = [
      ...MISSED_BY_CLAUDE_CODE,
      "echo a | xargs -rI {} marker # {}",
      "name=marker; $name #",
    ];
    const nested = differing.filter(({ isNested }) => isNested);
    const stricter = nested.filter(({ ours }) => ours);
    expect(
      stricter.filter(({ path }) => !path.some((step) => missedWhenNested.includes(step))),
    ).toEqual([]);
    // It refuses a few nestings that its parser cannot read, though they do not run the program.
    expect(nested.length - stricter.length).toBeLessThan(15);
  },
);

test("a path rule refuses whatever Claude Code refuses, and nothing that names another file", async () => {
  const programs =
    `base64 cat cksum cmp column comm cut diff du egrep expand file fmt fold head hexdump
    join ls md5sum mv nl od paste pr readlink rev rm sha256sum sort stat strings tac tail tee touch tr
    uniq wc xxd`.split(/\s+/);
  const commands = [
    ...programs.map((program) => `${program} #`),
    ...["grep -i a #", "sed -n p #", "awk -F : 1 #", "jq . #", "cp # copy", "git diff #"],
    ...["cat <#", "echo a >#", "echo a >>#", "timeout 5 cat #", "echo $(cat #)"],
  ];
  const spellings = [
    ...["#", "'#'", "./sub/../#", "$PWD/#", "$(pwd)/#", "sub/#", '"$file"'],
    ...["~/.aws/#", "$HOME/.aws/#", `"\${HOME}"/.aws/#`],
  ];
  const anyOf = (list: string[]) => fc.constantFrom(...list);
  const random = await fc.sample(fc.tuple(anyOf(commands), anyOf(spellings)), { numRuns: 60 });
  const scriptsFor = (file: string, folder: string) =>
    [...commands.map((command) => [command, "#"]), ...random].map(([command, spelling]) => {
      const path = spelling.replace("#", file).replace(".aws", folder);
      return `file=${file}; ${command.replace("#", () => path)}`;
    });
  const rules = ["Read(.env)", "Read(~/.aws/**)"];
  const scripts = scriptsFor(".env", ".aws");
  const cwd = project({ deny: rules }, { ".env": "a", "sub/.env": "a" });
  const theirs = await refusedByClaudeCode(cwd, scripts.map(bash));
  const ours = (script: string) =>
    refusedInLeaf("deny", rules, (leaf) => leaf.checkCommand(script));
  expect(theirs.filter(Boolean).length).toBeGreaterThan(scripts.length / 2);
  expect(scripts.filter((script, at) => theirs[at] && !ours(script))).toEqual([]);
  expect(scriptsFor("plain", "other").filter(ours)).toEqual([]);
});

test.each([
  ["deny", [true, true, true, true, true, true, true, false]],
  // There, an ask rule holds for no file that a command names, and for no agent or skill by name.
  ["ask", [false, false, false, false, false, true, true, false]],
])("the other forms of a rule in permissions.%s", async (kind, refusedThere) => {
  const rules = ["Read(.env)", "Agent(Plan)", "Skill(kit:*)", "Skill(/a)", "Skill(alias)"];
  rules.push("Agent(model:hai*)", "Bash(timeout:5000)");
  const skill = (name: string) => ({ name: "Skill", input: { skill: name } });
  const agent = (subagent_type: string, model?: string) => ({
    name: "Agent",
    input: { subagent_type, model, description: "A", prompt: "INNER", run_in_background: false },
  });
  const calls = [
    bash("cat .env"),
    agent("Plan"),
    ...["kit:a", "a", "alias"].map(skill),
    agent("Explore", "haiku"),
    { name: "Bash", input: { command: "true", timeout: 5000 } },
    agent("Explore", "sonnet"),
  ];
  const files = {
    ".env": "a",
    ".claude/commands/a.md": "A",
    ".claude/commands/kit/a.md": "A",
    ".claude/skills/b/SKILL.md": "---\nname: alias\n---\nB",
  };
  expect(await refusedByClaudeCode(project({ [kind]: rules }, files), calls)).toEqual(refusedThere);
  const ours = calls.map(({ name, input }) =>
    refusedInLeaf(kind, rules, (leaf) => {
      leaf.checkCall([name], input);
      if (name === "Bash") leaf.checkCommand(input.command);
      else leaf.checkName([name], input.skill ?? input.subagent_type);
    }),
  );
  expect(ours).toEqual([true, true, true, true, true, true, true, false]);
});

test("an entry's allowed-tools does not lift an ask rule", async () => {
  const entry = "---\nallowed-tools: Bash(uname:*)\n---\n!`uname`";
  const cwd = project({ ask: ["Bash(uname:*)"] }, { ".claude/commands/go.md": entry });
  const before = model.requests.length;
  const printed = await output(CLAUDE, ["-p"], {
    cwd,
    env: claudeEnv(model.url),
    input: "/go",
  }).catch((error) => error.message);
  expect(printed).toContain("permission check failed");
  expect(model.requests).toHaveLength(before);
});
