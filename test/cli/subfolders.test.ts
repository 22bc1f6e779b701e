import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import * as fc from "fast-check";
import ignore from "ignore";
import { expect, test } from "vitest";
import { FileWatcher } from "../../cli/push/file-watcher.ts";
import { tracing } from "../../cli/resolve/disk.ts";
import { globsUnder } from "../../core/claude/globs.ts";
import { agent, build, untidyLaptop } from "../support/build.ts";
import { skill } from "../support/laptop.ts";

const ROOT = { "CLAUDE.md": "Root", ".claude/skills/same/SKILL.md": skill("Root") };
const TREE = {
  ...ROOT,
  "api/CLAUDE.md": "Api @../shared.md",
  "api/CLAUDE.local.md": "Local",
  "api/AGENTS.md": "Not with a CLAUDE.md",
  "api/.claude/rules/ts.md": "---\npaths: src/*.ts, *.tsx\n---\nTypes",
  "api/.claude/skills/deploy/SKILL.md": skill("Deploy"),
  "api/.claude/skills/same/SKILL.md": skill("Api"),
  "api/.claude/skills/same/notes.md": "Notes",
  "api/.claude/commands/c.md": "Claude Code does not load this",
  "api/.claude/agents/a.md": agent("a"),
  "web/[id]/CLAUDE.md": "Page @../../shared.md",
  "shared.md": "Shared",
  "node_modules/x/CLAUDE.md": "A package's",
  ".claude/worktrees/w/CLAUDE.md": "A copy",
};
const conditions = ({ manifest }) =>
  Object.fromEntries(manifest.context.map(({ path, paths }) => [path.slice(16), paths]));

test.each(["with git", "without git"])("a subfolder's files wait for a read there, %s", (how) => {
  const user = untidyLaptop(TREE);
  if (how === "without git") rmSync(user.path(".git"), { recursive: true });
  const built = user.build();
  expect(conditions(built)).toEqual({
    "CLAUDE.md": undefined,
    "api/CLAUDE.md": ["api/**"],
    "shared.md": ["api/**", "web/\\[id\\]/**"],
    "api/.claude/rules/ts.md": ["api/src/*.ts", "api/**/*.tsx"],
    "api/CLAUDE.local.md": ["api/**"],
    "web/[id]/CLAUDE.md": ["web/\\[id\\]/**"],
  });
  expect(built.manifest).toMatchObject({
    formatVersion: 1,
    skills: [
      { name: "api:same", path: "skills/same@api/SKILL.md", paths: ["api/**"] },
      { name: "deploy", description: "Deploy (for files under api/)", paths: ["api/**"] },
      { name: "same", description: "Root", paths: undefined },
    ],
    commands: [],
    agents: [],
  });
  expect(built.paths).toContain("skills/same@api/notes.md");
  expect([built.dropped, built.lockfile.personalFiles]).toEqual([[], 1]);
});

test("an ignored folder is not searched, and an ignored file travels unless the scope is project", () => {
  const user = untidyLaptop({
    ...ROOT,
    ".gitignore": "dist\napi/CLAUDE.md\n*.local.md\napi/.claude/*",
    "dist/CLAUDE.md": "Generated",
    "api/CLAUDE.md": "Ignored",
    "web/CLAUDE.local.md": "Local",
    "api/.claude/skills/mine/SKILL.md": skill("Mine"),
    "lib/CLAUDE.md": "Committed",
    "lib/.claude/skills/mine/SKILL.md": skill("Ours"),
  });
  execFileSync("git", ["add", "."], { cwd: user.project, env: user.env });
  expect(user.build().paths).toEqual([
    ...["CLAUDE.md", "api/CLAUDE.md", "lib/CLAUDE.md", "web/CLAUDE.local.md"].map(
      (path) => `context/project/${path}`,
    ),
    "skills/mine@api/SKILL.md",
    "skills/mine@lib/SKILL.md",
    "skills/same/SKILL.md",
  ]);
  expect(user.build({ scope: "project" }).lockfile).toMatchObject({
    context: ["project/CLAUDE.md", "project/lib/CLAUDE.md"],
    skills: [{ name: "mine" }, { name: "same" }],
  });
});

test("a subfolder's promote.deny speaks for that folder alone", () => {
  const built = build({ ...TREE, "api/.claude/promote.deny": "same\nCLAUDE*.md\nrules/ts.md" });
  expect(built.paths.filter((path) => path.includes("api"))).toEqual([]);
  expect(built.lockfile.skills.map(({ name }) => name)).toEqual(["deploy", "same"]);
  expect(built.lockfile.context).toContain("project/CLAUDE.md");
});

test("--deny takes a whole subfolder, or its skill by name", () => {
  const user = untidyLaptop(TREE);
  const skills = (deny) => user.build({ deny }).lockfile.skills.map(({ name }) => name);
  expect([skills(["api/"]), skills(["api:same"])]).toEqual([["same"], ["deploy", "same"]]);
  expect(user.build({ deny: ["api/"] }).lockfile.context.join()).not.toContain("api");
});

test("a subfolder's globs match there what they would match at the root, and nothing elsewhere", () => {
  const folder = fc.constantFrom("api", "a/b", "[id]", "!a", "#a", "a b", "a*");
  const glob = fc.constantFrom("*.ts", "src/*.ts", "/x.ts", "src/", "src/**", "**/x.ts", "!x.ts");
  const file = fc.constantFrom("x.ts", "src/x.ts", "src/y.md", "lib/src/y.ts", "lib/y.md");
  return fc.assert(
    fc.property(
      folder,
      fc.array(glob, { minLength: 1, maxLength: 3 }),
      file,
      (dir, globs, path) => {
        const moved = ignore().add(globsUnder(dir, globs));
        expect(moved.ignores(`${dir}/${path}`)).toBe(ignore().add(globs).ignores(path));
        expect([moved.ignores(path), moved.ignores(`ab/${path}`)]).toEqual([false, false]);
      },
    ),
  );
});

test.each(["api/CLAUDE.md", "new/deep/CLAUDE.md"])("a watch notices a save of %s", async (path) => {
  const user = untidyLaptop(TREE);
  const footprint = { paths: new Set<string>(), listed: new Set<string>() };
  tracing(footprint, () => user.build());
  let changes = 0;
  const watcher = new FileWatcher(() => changes++);
  try {
    watcher.follow(footprint);
    user.write({ [path]: "Saved" });
    await expect.poll(() => changes, { timeout: 20_000 }).toBeGreaterThan(0);
    expect(String(tracing(footprint, user.build).file(`context/project/${path}`).data)).toBe(
      "Saved",
    );
  } finally {
    watcher.close();
  }
});

test("a submodule with instructions of its own is listed", () => {
  const { dropped, paths } = untidyLaptop({
    ".claude/commands/go.md": "Go",
    ".gitmodules": '[submodule "a"]\npath = vendor/a lib\n[submodule "b"]\npath = vendor/b\n',
    "vendor/a lib/.git/HEAD": "ref: refs/heads/main\n",
    "vendor/a lib/.git/refs/.keep": "",
    "vendor/a lib/.git/objects/.keep": "",
    "vendor/a lib/CLAUDE.md": "Theirs",
    "vendor/b/README.md": "Theirs",
  }).build();
  expect([dropped, paths]).toEqual([["vendor/a lib submodule"], ["prompts/go.md"]]);
});
