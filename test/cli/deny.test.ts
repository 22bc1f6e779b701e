import { expect, test } from "vitest";
import { buildBundle } from "../../cli/build-bundle.ts";
import { build, untidyLaptop } from "../support/build.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { skill } from "../support/laptop.ts";

const TREE = {
  "~/.claude/CLAUDE.md": "Mine. @~/notes/pay.md",
  "~/.claude/skills/diary/SKILL.md": skill("Diary"),
  "~/notes/pay.md": "Pay",
  "CLAUDE.md": "Ours",
};
const DIARY = "skills/diary/SKILL.md";
const PAY = "context/home/notes/pay.md";
const ALL = [PAY, "context/project/CLAUDE.md", "context/user/CLAUDE.md", DIARY];

test.each([
  ["diary  # not for work", DIARY],
  ['"diary"', DIARY],
  ["skills\\diary", DIARY],
  ["~/notes/pay.md", PAY],
  ["$HOME/notes/", PAY],
])("the line %s keeps back %s and nothing else", (line, path) => {
  const built = build({ ...TREE, "~/.claude/promote.deny": line });
  expect(built.paths).toEqual(ALL.filter((other) => other !== path));
  expect(built.warned("unmatched_deny")).toEqual([]);
});

test("paths that a shell expanded keep back only themselves, and the lockfile names no home", () => {
  const user = untidyLaptop(TREE);
  const built = user.build({ deny: ["~/.claude/CLAUDE.md", "~/notes/pay.md"].map(user.path) });
  expect(built.paths).toEqual(["context/project/CLAUDE.md", DIARY]);
  expect(built.lockfile.options.deny).toEqual(["user/CLAUDE.md", "~/notes/pay.md"]);
});

test("after promote init, ~/.claude/promote.deny still guards ~/.claude, and only that", () => {
  const home = tempDir();
  writeTree(home, {
    ".claude/promote.deny": "rules/pay.md\nunused",
    ".claude/rules/pay.md": "Mine",
    "billing/.claude/rules/pay.md": "Ours",
    "billing/.promote/claude/.gitignore": "*",
  });
  const built = buildBundle({ project: `${home}/billing` }, { HOME: home });
  expect(built.lockfile.context).toEqual(["project/.claude/rules/pay.md"]);
  expect(built.warnings).toEqual([]);
});

test("without git, a build from a subfolder keeps to the project's lockfile", () => {
  const home = tempDir();
  writeTree(home, {
    [`.claude/${DIARY}`]: skill("Diary"),
    "billing/CLAUDE.md": "Ours",
    "billing/src/main.ts": "",
  });
  const from = (dir, deny) => buildBundle({ project: `${home}/${dir}`, deny }, { HOME: home });
  const { lockfile } = from("billing", ["diary"]);
  writeTree(home, { "billing/.claude/promoted.lock.json": JSON.stringify(lockfile) });
  expect(from("billing/src").lockfile).toEqual(lockfile);
});

test("--scope project stops if git cannot say what it ignores", () => {
  expect(() => build({ ...TREE, ".git/index": "broken" }, { scope: "project" })).toThrow(
    /Cannot ask git/,
  );
});

test("claudeMdExcludes may use braces", () => {
  const settings = { claudeMdExcludes: ["**/{billing,other}/CLAUDE.md"] };
  const { paths } = build({ ...TREE, ".claude/settings.json": settings });
  expect(paths).toEqual(ALL.filter((path) => path !== "context/project/CLAUDE.md"));
});
