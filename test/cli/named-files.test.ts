import { expect, test } from "vitest";
import { sendsPersonalFilesFirst } from "../../cli/push/guards.ts";
import { agent, build, link, untidyLaptop } from "../support/build.ts";
import { skill } from "../support/laptop.ts";

const GO = ".claude/commands/go.md";
const variable = (name: string) => `$\{${name}}`;
const namedBy = (text: string, tree: object, options = {}) =>
  build({ [GO]: text, ...tree }, options).lockfile.namedFiles ?? [];
const files = (...paths: string[]) => Object.fromEntries(paths.map((path) => [path, "Text"]));

test("what a command runs and attaches travels, and nothing beside it", () => {
  const built = build({
    [GO]: "State: !`bash .claude/scripts/state.sh`\nFill in @.claude/templates/plan.md.",
    ".claude/scripts/state.sh": "#!/bin/sh\necho ok",
    ...files(".claude/templates/plan.md", ".claude/templates/other.md", ".claude/scripts/x.sh"),
  });
  expect(built.manifest).toMatchObject({
    requires: ["named-files"],
    namedFiles: [
      "context/project/.claude/scripts/state.sh",
      "context/project/.claude/templates/plan.md",
    ],
  });
  expect(built.paths).toHaveLength(3);
  expect(built.file("context/project/.claude/scripts/state.sh").executable).toBe(true);
  expect([built.dropped, built.warnings, built.lockfile.personalFiles]).toEqual([
    [],
    [],
    undefined,
  ]);
});

test.each([
  ["./.claude/x/é.md", "project/.claude/x/é.md"],
  ['"$CLAUDE_PROJECT_DIR"/.claude/x/é.md', "project/.claude/x/é.md"],
  [`${variable("CLAUDE_PROJECT_DIR")}/.claude/x/é.md`, "project/.claude/x/é.md"],
  ["$(git rev-parse --show-toplevel)/.claude/x/é.md", "project/.claude/x/é.md"],
  ["[it](.claude/x/é.md#top)", "project/.claude/x/é.md"],
  ["**.claude/x/é.md**,", "project/.claude/x/é.md"],
  ['cat ".claude/x/a b.md"', "project/.claude/x/a b.md"],
  ["cat .claude/x/a\\ b.md", "project/.claude/x/a b.md"],
  ["@~/.claude/x/é.md", "user/x/é.md"],
  ['"$HOME/.claude/x/é.md"', "user/x/é.md"],
  [`${variable("HOME")}/.claude/x/é.md`, "user/x/é.md"],
  ["other/.claude/x/é.md", undefined],
  ["https://example.com/.claude/x/é.md", undefined],
  [".claude/../README.md", undefined],
  [".claude/x/absent.md, .claude/, .claude/... and ~/.claude/commands/", undefined],
])("%s names %s", (text, path) => {
  const tree = files(".claude/x/é.md", ".claude/x/a b.md", "~/.claude/x/é.md", "README.md");
  expect(namedBy(`Use ${text} now`, tree)).toEqual(path ? [path] : []);
});

test("a named file brings what it names, and a script what it imports", () => {
  const built = build({
    "~/.claude/agents/a.md": `${agent("a")}Run ~/.claude/work/run.py`,
    ".claude/skills/s/SKILL.md": skill("S"),
    ".claude/skills/s/more.md": "See .claude/notes/one.md",
    ".claude/notes/one.md": "Then [two](sub/two.md), or ~/.claude/last.md. Not three.",
    "~/.claude/work/run.py": "import helper, pkg.part\nopen('../data/x.json')\nopen('lib/' + name)",
    ...files(".claude/notes/sub/two.md", ".claude/notes/three.md", "~/.claude/last.md"),
    ...files(
      ...["helper.py", "unused.py", "pkg/__init__.py", "pkg/part.py", "lib/any.txt"].map(
        (name) => `~/.claude/work/${name}`,
      ),
    ),
    ...files("~/.claude/data/x.json", "~/.claude/data/y.json"),
  });
  expect(built.lockfile.namedFiles).toEqual([
    "project/.claude/notes/one.md",
    "project/.claude/notes/sub/two.md",
    "user/data/x.json",
    "user/last.md",
    "user/work/helper.py",
    "user/work/lib/any.txt",
    "user/work/pkg/__init__.py",
    "user/work/pkg/part.py",
    "user/work/run.py",
  ]);
});

test("a folder of templates travels whole, and one that may hold records is listed", () => {
  const built = build({
    [GO]: "Use .claude/templates/$ARGUMENTS.md, and save to ~/.claude/journal/<date>.md",
    ...files(".claude/templates/a.md", ".claude/templates/.env", "~/.claude/journal/monday.md"),
    ".claude/templates/again": link(".claude/templates"),
  });
  expect(built.lockfile).toMatchObject({
    namedFiles: ["project/.claude/templates/a.md"],
    dropped: [{ name: "user/journal", reason: "whole_folder" }],
  });
});

test.each([
  ".claude/settings.json",
  ".claude/settings.local.json",
  ".claude/promote.deny",
  ".claude/.env",
  ".claude/agent-memory/a/MEMORY.md",
  ".claude/scripts/node_modules/x/index.js",
  "~/.claude/settings.json",
  "~/.claude/.credentials.json",
  "~/.claude/history.jsonl",
  "~/.claude/projects/p/notes.md",
  "~/.claude/plans/plan.md",
  "~/.claude/mcp.json",
  "~/.claude/mcp_servers.json",
  "~/.claude/shell-snapshots/one.sh",
  "~/.claude/channels/chat/access.json",
  "~/.claude/scripts/api-token.txt",
  "~/.claude/scripts/deploy.pem",
])("%s never travels, named or through a link", (path) => {
  const alias = path.replace(/\.claude\/.*/, ".claude/alias.md");
  const tree = { [GO]: `Read ${path} and ${alias}`, [path]: "{}", [alias]: link(path) };
  expect(build(tree).paths).toEqual(["prompts/go.md"]);
});

test("a repository's link cannot bring a file from outside it, and the user's can", () => {
  const built = build({
    [GO]: "Read .claude/a.md and ~/.claude/scripts/b.sh",
    ...files("~/private.md", "~/dotfiles/scripts/b.sh"),
    ".claude/a.md": link("~/private.md"),
    "~/.claude/scripts": link("~/dotfiles/scripts"),
  });
  expect(built.lockfile).toMatchObject({ namedFiles: ["user/scripts/b.sh"], personalFiles: 1 });
  expect(built.warnings).toMatchObject([{ code: "unsafe_path", subject: "project/.claude/a.md" }]);
});

test("what a leaf has in place already is not named again", () => {
  const built = build({
    [GO]: "See ~/.claude/CLAUDE.md, ~/.claude/commands/b.md, .claude/skills/s/x.md, .claude/rules/r.md",
    ".claude/skills/s/SKILL.md": skill("S"),
    ...files("~/.claude/CLAUDE.md", "~/.claude/commands/b.md", ".claude/skills/s/x.md"),
    ...files(".claude/rules/r.md"),
  });
  expect(built.lockfile.namedFiles).toEqual(["project/.claude/rules/r.md"]);
});

test.each([
  [{ deny: [".claude/scripts/a.sh"] }, ["project/.claude/memory/m.md", "user/b.md"]],
  [{ deny: ["~/.claude/b.md", "scripts/"] }, ["project/.claude/memory/m.md"]],
  [{ memory: false }, ["project/.claude/scripts/a.sh", "user/b.md"]],
  [{ scope: "project" }, ["project/.claude/memory/m.md", "project/.claude/scripts/a.sh"]],
])("%j holds for named files", (options, left) => {
  const paths = [".claude/scripts/a.sh", ".claude/memory/m.md", "~/.claude/b.md"];
  expect(namedBy(paths.join(" "), files(...paths), options)).toEqual(left);
});

test("a credential in a named file stops the build", () => {
  const token = `ghp_${"k3Jx9QmZ7".repeat(4)}`;
  const user = untidyLaptop({ [GO]: "Run .claude/go.sh", ".claude/go.sh": `T=${token}` });
  expect(() => user.build()).toThrow(".claude/go.sh:1 holds a GitHub token");
});

test.each([
  [{ [GO]: "Read ~/.claude/notes.md" }, true],
  [{ "~/.claude/settings.json": { env: { STAGE: "test" } } }, true],
  [{ "~/.claude/agent-memory/b/MEMORY.md": "Noted" }, true],
  [{ "~/.claude/agent-memory/a/more.md": "Noted" }, false],
  [{ [GO]: "Read .claude/notes.md" }, false],
  [{ "~/.claude/CLAUDE.md": "Changed" }, false],
])("a later push that adds %j lists the personal files again: %s", async (added, lists) => {
  const tree = {
    [GO]: "Go",
    ...files("~/.claude/CLAUDE.md", "~/.claude/notes.md", ".claude/notes.md"),
    ...files("~/.claude/agent-memory/a/MEMORY.md"),
    ".claude/agents/a.md": agent("a", "memory: user\n"),
    ".claude/agents/b.md": agent("b", "memory: user\n"),
  };
  const { lockfile } = build(tree);
  const existing = {
    metadata: { annotations: { "promote.dev/personal-files-of": "me" } },
    spec: { digest: lockfile.digest, lockfile },
  };
  const built = build({ ...tree, ...added });
  expect(await sendsPersonalFilesFirst(built, existing, "me", undefined, { apply: true })).toBe(
    lists,
  );
});
