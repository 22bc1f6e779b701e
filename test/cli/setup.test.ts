import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, tempDir } from "../support/files.ts";
import { laptop, skill } from "../support/laptop.ts";
import { output } from "../support/run.ts";

test("after init only the project travels, /promote does not, and warnings block", async () => {
  const user = laptop({
    "~/.claude/skills/mine/SKILL.md": skill("Mine"),
    ".claude/skills/ours/SKILL.md": skill("Ours"),
  });
  await user.json("init");
  const { lockfile } = await user.json("build");
  expect([lockfile.skills.map(({ name }) => name), lockfile.commands]).toEqual([["ours"], []]);
  expect(
    await output("git", ["status", "--porcelain", ".promote"], {
      cwd: user.project,
      env: user.env,
    }),
  ).toBe("");

  user.write({ ".claude/skills/ours/SKILL.md": skill("Ours", "Read [this](missing.md).") });
  expect(await user.promote("build")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("missing_sibling"),
  });
  await user.json("build", "--no-strict");
  await user.json("build");
});

test("init's example case holds up no push until its line is taken from the deny-list", async () => {
  const deny = "skills/draft";
  const user = laptop({
    ".claude/skills/ours/SKILL.md": skill("Ours"),
    ".claude/skills/draft/SKILL.md": skill("Draft"),
    ".claude/promote.deny": deny,
  });
  await user.json("init");
  const { lockfile } = await user.json("build");
  expect(lockfile.evals).toBeUndefined();
  expect(lockfile.dropped.map(({ name }) => name)).toEqual(["draft", "evals/example"]);
  user.write({ ".claude/promote.deny": deny });
  expect((await user.json("build")).lockfile.evals).toEqual(["example"]);
});

test("init overwrites nothing", async () => {
  const user = laptop({
    ".promote/claude/commands/promote.md": "Mine",
    ".claude/evals/notes.md": "",
  });
  expect((await user.json("init")).files.map(({ created }) => created)).toEqual([
    true,
    true,
    false,
  ]);
  expect(readFileSync(user.path(".promote/claude/commands/promote.md"), "utf8")).toBe("Mine");
});

test.each([
  ["ro", "rollback"],
  ["push --no-w", "--no-wait"],
  ["completion f", "fish"],
  ["push --entry pu", ""],
])("bash completes `promote %s`", async (line, expected) => {
  const bin = tempDir();
  symlinkSync(join(ROOT, "bin/promote.js"), join(bin, "promote"));
  const script = `eval "$(promote completion bash)"; COMP_WORDS=(promote $1); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _promote; echo "\${COMPREPLY[*]}"`;
  expect(
    await output("bash", ["-c", script, "bash", line], {
      env: { PATH: `${bin}:${process.env.PATH}` },
    }),
  ).toBe(expected);
});

test("a typo gets a suggestion, and under --json an error is JSON too", async () => {
  const { code, stdout } = await laptop().promote("pusj", "--json");
  expect([code, JSON.parse(stdout).error.message]).toEqual([
    2,
    expect.stringContaining("Did you mean push?"),
  ]);
});
