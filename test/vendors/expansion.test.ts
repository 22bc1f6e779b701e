import * as fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { stripComments } from "../../core/claude/comments.ts";
import { PermissionRules } from "../../core/claude/permissions.ts";
import { isFailure } from "../../core/claude/shell/exit-code.ts";
import { LeafShell } from "../../core/sandbox/leaf-shell.ts";
import { expandEntry } from "../../harness-lib/runtimes/pi/entry/expand.ts";
import { Workspace } from "../../harness-lib/workspace/workspace.ts";
import { startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { output } from "../support/run.ts";
import { localShell } from "../support/shell.ts";
import { commandWithPlaceholder, QUOTING_CONTEXTS } from "../support/shell-grammar.ts";
import { CLAUDE, claudeEnv } from "../support/vendors.ts";

const model = await startScriptedModel(() => "Done.");
const shell = new LeafShell(async () => localShell("/usr/bin:/bin"));
const workspace = new Workspace({ shell, dir: tempDir() }, { stop: new AbortController() });
await workspace.create([]);
afterAll(() => model.close().finally(() => shell.close()));

const FRONTMATTER = "---\nallowed-tools: Bash\narguments: [one, two]\n---\n";
const EVERY_PLACEHOLDER = "[$0][$1][$2][$3] $ARGUMENTS[1] [$one][$two] $ARGUMENTS";

async function ask(prompt: string) {
  // On the command line, since Claude Code runs no embedded command with arguments that were piped in.
  const env = claudeEnv(model.url, { SHELL: "/bin/bash" });
  await output(CLAUDE, ["-p", prompt], { cwd: workspace.cwd, env, input: "" });
  return model.requests.at(-1);
}

async function expandInBoth(template: string, typed: string) {
  const body = `\nSTART ${template} END\n`;
  writeTree(workspace.cwd, { ".claude/commands/go.md": FRONTMATTER + body });
  const { body: sent } = await ask(`/go ${typed}`);
  const theirs = sent.messages
    .flatMap(({ content }) => content)
    .find(({ text }) => text?.startsWith("START"));
  const entry = {
    path: "prompts/go.md",
    bodyOffset: FRONTMATTER.length,
    arguments: ["one", "two"],
  };
  const ours = await expandEntry(entry, body, typed, {
    sessionId: "",
    workspace,
    denied: new PermissionRules([], workspace),
  });
  return { ours, theirs: theirs.text };
}

async function expectSameExpansion(template: string, typed: string) {
  const { ours, theirs } = await expandInBoth(template, typed);
  expect(ours, JSON.stringify({ template, typed })).toBe(theirs);
}

const numRuns = Number(process.env.EXPANSION_RUNS ?? 8);
const textOf = (pieces: string[], maxLength: number) =>
  fc.string({ unit: fc.constantFrom(...pieces), maxLength, size: "max" });
const typed = textOf([..."ab1é   \t\n''\"\"\\$!`;|*#&(", "$1", "$ARGUMENTS", "$one", "$&"], 30);

test("generated arguments fill a command as in Claude Code", async () => {
  await fc.assert(
    fc.property(typed, (text) => expectSameExpansion(EVERY_PLACEHOLDER, text)),
    { numRuns, endOnFailure: true },
  );
});

test("generated placeholders are read as in Claude Code", async () => {
  const template = textOf(
    [..."$$$\\ 0012.,_x[]{}@", "$0", "$1", "$ARGUMENTS", "$one", "[0]", "[9]"],
    80,
  );
  await fc.assert(
    fc.property(template, (text) => expectSameExpansion(text, "a 'b c'")),
    { numRuns: numRuns / 2, endOnFailure: true },
  );
});

test.each([
  [
    "Use $0; it costs $125, or $1.50, or $1,000 or $1. $1, $1,5 $1,00 $1,0000 $1,000x $1.5x $1.x",
    "a b",
  ],
  ["$9 $10 $ARGUMENTS[10] \\$10", "0 1 2 3 4 5 6 7 8 \\é\\a\\_ \\.\\1"],
  ["[$0][$1][$2] \\\\$0 \\\\\\$0", `it's "a b`],
  ["No placeholder but \\$0 and $9", "!a b"],
  [`$0 $one $ARGUMENTS \${CLAUDE_PROJECT_DIR} \${CLAUDE_SKILL_DIR}`, ""],
  ["!`echo out; echo err >&2` x!`echo no` !`true`\n```!\necho a\necho b\n```", "a b"],
])("%j with %j", expectSameExpansion);

const block = (command: string) => `\n\`\`\`!\n${command}\n\`\`\`\n`;

/** What a generated command for each quoting context prints, in one run of Claude Code. */
async function printedInEachContext(argument: string) {
  const contexts = Object.keys(QUOTING_CONTEXTS);
  const [commands] = await fc.sample(fc.tuple(...contexts.map(commandWithPlaceholder)), {
    numRuns: 1,
  });
  // Claude Code gives up on the whole entry if one command fails.
  const template = commands.map((command) => block(`${command}\ntrue`)).join("NEXT");
  const { ours, theirs } = await expandInBoth(template, `'${argument}'`);
  const byContext = (text: string) => {
    const printed = text.replace(/^START|END\s*$/g, "").split("NEXT");
    return Object.fromEntries(contexts.map((context, at) => [context, printed[at].trim()]));
  };
  expect(byContext(ours)).toEqual(
    Object.fromEntries(contexts.map((context) => [context, `<${argument}>`])),
  );
  const printed = byContext(theirs);
  return contexts.filter((context) => printed[context] !== `<${argument}>`);
}

test("a plain argument gives the same in each quoting context of an embedded command", async () => {
  const plain = fc.stringMatching(/^[a-zé][a-z0-9é_./:=+-]{0,12}$/);
  for (const argument of await fc.sample(plain, { numRuns: 2 })) {
    expect(await printedInEachContext(argument), argument).toEqual([]);
  }
});

// Claude Code pastes an argument into the command. A leaf keeps it as text: see docs/leaves.md.
test("Claude Code expands an argument's $ wherever the shell would, and a leaf does not", async () => {
  const differing = await printedInEachContext("a$PPID");
  expect(Object.keys(QUOTING_CONTEXTS).filter((context) => !differing.includes(context))).toEqual([
    "single quotes",
    "ANSI-C quotes",
    "after a here-document",
    "after a case",
    "quoted here-document",
    "indented quoted here-document",
    "substitution in a here-document",
    "backticks",
  ]);
});

test("exit code 1 of an embedded command is an answer where it is in Claude Code", async () => {
  const answers = [
    "grep a /dev/null",
    "true && grep a /dev/null 2>&1",
    "A=1 egrep 'a|b' /dev/null",
    "echo a | fgrep b # c",
    "[ -f absent ]",
    "test -f absent",
    "find absent 2>/dev/null",
    "diff /dev/null /etc/passwd >/dev/null",
    "git -C . diff --quiet --no-index /dev/null /etc/passwd",
  ];
  await expectSameExpansion(answers.map((command) => block(`echo a; ${command}`)).join(""), "");
});

test("after && and an assignment, exit code 1 of grep fails Claude Code, and not a leaf", async () => {
  const command = "true && A=1 grep a /dev/null";
  await expect(expandInBoth(block(command), "")).rejects.toThrow("Shell command failed");
  expect(isFailure(command, 1)).toBe(false);
});

test("comments leave CLAUDE.md as in Claude Code", async () => {
  const text =
    "START\n\n<!-- a\nb -->\n\ninline <!-- c --> one\n<!-- d --> rest\n\n  <!-- e -->\n\n```\n<!-- f -->\n```\n`<!-- g -->`\n\nEND";
  writeTree(workspace.cwd, { "CLAUDE.md": text });
  const words = (markdown: string) => /START[\s\S]*END/.exec(markdown)[0].split(/\s+/);
  expect(words(stripComments(text))).toEqual(words((await ask("Hello.")).prompt));
});
