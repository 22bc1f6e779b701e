import * as fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { stripComments } from "../../core/claude/comments.ts";
import { PermissionRules } from "../../core/claude/permissions.ts";
import { LeafShell } from "../../core/sandbox/leaf-shell.ts";
import { expandEntry } from "../../harness-lib/runtimes/pi/entry/expand.ts";
import { Workspace } from "../../harness-lib/workspace/workspace.ts";
import { startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { output } from "../support/run.ts";
import { localShell } from "../support/shell.ts";
import { CLAUDE, claudeEnv } from "../support/vendors.ts";

const model = await startScriptedModel(() => "Done.");
const shell = new LeafShell(async () => localShell("/usr/bin:/bin"));
const workspace = new Workspace({ shell, dir: tempDir() }, { stop: new AbortController() });
await workspace.create([]);
afterAll(() => model.close().finally(() => shell.close()));

const FRONTMATTER = "---\nallowed-tools: Bash\narguments: [one, two]\n---\n";
const EVERY_PLACEHOLDER = "[$0][$1][$2][$3] $ARGUMENTS[1] [$one][$two] $ARGUMENTS";

async function ask(input: string) {
  await output(CLAUDE, ["-p"], { cwd: workspace.cwd, env: claudeEnv(model.url), input });
  return model.requests.at(-1);
}

async function expectSameExpansion(template: string, typed: string) {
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
  expect(ours, JSON.stringify({ template, typed })).toBe(theirs.text);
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

test("comments leave CLAUDE.md as in Claude Code", async () => {
  const text =
    "START\n\n<!-- a\nb -->\n\ninline <!-- c --> one\n<!-- d --> rest\n\n  <!-- e -->\n\n```\n<!-- f -->\n```\n`<!-- g -->`\n\nEND";
  writeTree(workspace.cwd, { "CLAUDE.md": text });
  const words = (markdown: string) => /START[\s\S]*END/.exec(markdown)[0].split(/\s+/);
  expect(words(stripComments(text))).toEqual(words((await ask("Hello.")).prompt));
});
