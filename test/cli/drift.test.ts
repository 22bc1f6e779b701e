import { existsSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { laptop, skill } from "../support/laptop.ts";

const FILES = {
  "~/.claude/skills/mine/SKILL.md": skill("Mine"),
  ".claude/skills/ours/SKILL.md": skill("Ours"),
  ".claude/commands/plan.md": "Plan",
};

async function locked(env = {}) {
  const user = laptop(FILES, env);
  await user.json("build");
  return user;
}

test("an edit to one skill changes two lines of the lockfile", async () => {
  const user = await locked();
  const before = user.lockfileText().split("\n");
  user.write({ ".claude/skills/ours/SKILL.md": skill("Ours", "Edited") });
  await user.json("build");
  const changed = user
    .lockfileText()
    .split("\n")
    .filter((line, index) => line !== before[index]);
  expect(changed).toEqual([expect.stringContaining('"digest"'), expect.stringContaining('"ours"')]);
});

test("build --check and diff name the drift, and write nothing", async () => {
  const user = await locked();
  user.write({
    ".claude/promoted.lock.json": user.lockfileText().replace(/"pi": "[^"]*"/, '"pi": "0.0.1"'),
  });
  const before = user.lockfileText();
  expect((await user.promote("build", "--check", "--strict")).code).toBe(0);
  user.write({ ".claude/skills/ours/x.md": "New", ".claude/commands/go.md": "Go" });
  expect(await user.promote("build", "--check")).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("differs: skill ours"),
  });
  expect((await user.json("diff")).changes).toEqual([
    { change: "changed", kind: "skill", name: "ours" },
    { change: "added", kind: "command", name: "go" },
    { change: "changed", kind: "part", name: "prompts" },
  ]);
  expect((await user.promote("diff", "--exit-code")).code).toBe(4);
  expect(user.lockfileText()).toBe(before);
});

test.each([
  ["\n", "\r\n"],
  ["\r\n", "\n"],
])("build --check names line ends as the cause, when %j became %j", async (before, after) => {
  const checkout = (lineEnd: string, plan = "Plan") => ({
    "CLAUDE.md": `One${lineEnd}`,
    ".claude/skills/ours/SKILL.md": skill("Ours").replaceAll("\n", lineEnd),
    ".claude/skills/ours/logo.png": "\0\r\n\n",
    ".claude/commands/plan.md": plan + lineEnd,
  });
  const user = laptop({ ...checkout(before), "~/.claude/CLAUDE.md": `Mine${after}` });
  await user.json("build");
  user.write(checkout(after, "Edited"));
  const { code, stderr } = await user.promote("build", "--check");
  expect(code).toBe(4);
  expect(stderr).toContain("differs only in line ends: skill ours");
  expect(stderr).toContain("differs only in line ends: part context");
  expect(stderr).toContain("differs: part prompts");
  expect(stderr).toMatch(/hint:.*autocrlf.*\.gitattributes/);
});

test("build --check fails without a lockfile, and makes none", async () => {
  const user = laptop(FILES);
  expect((await user.promote("build", "--check")).code).toBe(4);
  expect(existsSync(user.path(".claude/promoted.lock.json"))).toBe(false);
});

test("under CI a push is locked, and names what the machine lacks", async () => {
  const user = await locked({ CI: "true" });
  rmSync(user.path("~/.claude"), { recursive: true });
  expect(await user.promote("push")).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("this machine lacks: skill mine"),
  });
  expect((await user.promote("push", "--no-locked")).stderr).toContain("no_kubeconfig");
});

test("many warnings fit one screen, and --strict makes them block", async () => {
  const tools = Array.from({ length: 200 }, (_, i) => `tool${i}`).join("\n");
  const user = laptop({ ".claude/commands/go.md": `\`\`\`sh\n${tools}\n\`\`\`` });
  expect(await user.promote("build", "--strict")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("tool199 (.claude/commands/go.md:201)"),
  });
  expect(existsSync(user.path(".claude/promoted.lock.json"))).toBe(false);
  const { stdout } = await user.promote("build");
  expect(stdout).toMatch(
    /200 missing_binary: tool0, .*more\n[\s\S]*tool versions, credentials and egress/,
  );
  expect(stdout.split("\n").length).toBeLessThan(24);
});
