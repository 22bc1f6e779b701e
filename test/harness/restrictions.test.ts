import { expect, test } from "vitest";
import { agent, build, untidyLaptop } from "../support/build.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { skill } from "../support/laptop.ts";
import { useLocalLeaves } from "../support/local-leaf.ts";
import { bash, call, orders, outputsOf } from "../support/scripts.ts";

const local = useLocalLeaves();

const SETTINGS = ".claude/settings.json";
const TREE = {
  ".claude/commands/go.md": "A !`echo ran` B\n```!\necho ran\n```",
  ".claude/skills/a/SKILL.md": skill("A"),
  ".claude/agents/planner.md": agent("planner", "permissionMode: plan\n"),
};
const PLAN = { permissions: { defaultMode: "plan" } };
const outside = writeTree(tempDir(), { file: "OUTSIDE" });
const write = (path: string) => call("write", { path, content: "x" });

async function run(settings: object, fields: object) {
  const bundle = await local.pushBuilt({ ...TREE, [SETTINGS]: settings });
  return local.run(fields, { bundle });
}

async function refusals(settings: object, ...calls: object[]) {
  const outputs = outputsOf(await run(settings, { prompt: orders(...calls) }));
  return outputs.map((text) => text.startsWith("ERROR"));
}

test("disableSkillShellExecution keeps an entry's commands from running", async () => {
  const { text } = await run({ disableSkillShellExecution: true }, { entry: "go" });
  const skipped = "[shell command execution disabled by policy]";
  expect(text).toBe(`A ${skipped} B\n${skipped}`);
});

test("a skill that a rule denies is not offered for reading, and the others go through the tool", async () => {
  const bundle = await local.pushBuilt({
    ".claude/skills/deploy/SKILL.md": skill("DEPLOYS"),
    ".claude/skills/review/SKILL.md": skill("REVIEWS"),
    [SETTINGS]: { permissions: { deny: ["Skill(deploy)"] } },
  });
  await local.run({ prompt: "Go" }, { bundle });
  const [{ system }] = local.model.requests;
  expect(system.match(/DEPLOYS|REVIEWS/g)).toEqual(["REVIEWS"]);
  expect(system).toContain("Load a skill with the skill tool");
});

test("in plan mode a leaf looks, changes nothing, and says why", async () => {
  const prompt = orders(
    write("a"),
    bash("echo x >b"),
    bash("echo x >$TMPDIR/c 2>/dev/null; ls -I .claude -A"),
  );
  const result = await run(PLAN, { prompt });
  expect(outputsOf(result)).toEqual([
    expect.stringMatching(/^ERROR .*not found/),
    expect.stringMatching(/^ERROR .*plan mode/),
    "(no output)",
  ]);
  expect(local.model.requests[0].system).toContain("Plan mode is active");
  expect(result.events).toContainEqual({
    type: "notice",
    message: expect.stringContaining("plan mode"),
  });
});

test("an agent's plan mode binds it and its subagents, and not its parent", async () => {
  const task = (subagent_type: string, ...calls: object[]) =>
    call("task", { subagent_type, prompt: orders(...calls) });
  const prompt = orders(
    task("planner", write("a"), task("general-purpose", write("b"))),
    write("c"),
    bash("ls"),
  );
  expect(outputsOf(await run({}, { prompt })).at(-1)).toBe("c\n");
});

test("the block on reads leaves a leaf its own files and its bundle's", async () => {
  const settings = { permissions: { blockReadsOutsideWorkingDirectories: true } };
  const blocked = [
    call("read", { path: `${outside}/file` }),
    call("grep", { pattern: "OUT", path: outside }),
    bash(`cat ${outside}/file`),
    bash("ls ../.."),
  ];
  const allowed = [bash("cat ~/.claude/skills/a/SKILL.md </dev/null"), write(`${outside}/new`)];
  expect(await refusals(settings, ...blocked, ...allowed)).toEqual([
    ...blocked.map(() => true),
    ...allowed.map(() => false),
  ]);
});

test("the block on writes binds the tools for files", async () => {
  const settings = { permissions: { blockWritesOutsideWorkingDirectories: true } };
  const calls = [write(`${outside}/new`), write("a"), call("read", { path: `${outside}/file` })];
  expect(await refusals(settings, ...calls)).toEqual([true, false, false]);
});

test.each([
  [{ "~/.claude/settings.json": PLAN }, {}, ["plan-mode"]],
  [{ "~/.claude/settings.json": PLAN }, { deny: ["settings/permissions.defaultMode"] }, undefined],
  [
    { "~/.claude/settings.json": PLAN, [SETTINGS]: { permissions: { defaultMode: "default" } } },
    {},
    undefined,
  ],
  [
    {
      "../managed/managed-settings.json": { disableSkillShellExecution: true },
      [SETTINGS]: { disableSkillShellExecution: false },
    },
    {},
    ["no-embedded-commands"],
  ],
])("%j with %j requires %j", (tree, options, requires) => {
  const { manifest } = build({ ".claude/commands/go.md": "Go", ...tree }, options);
  expect([manifest.restrictions, manifest.requires]).toEqual([requires, requires]);
});

test("a build says what will stop leaves, and what will not", async () => {
  const settings = {
    ...PLAN,
    sandbox: { enabled: true },
    hooks: { PreToolUse: [{ hooks: [{ type: "command", command: "opa eval" }] }] },
    env: { API_TOKEN: "made-up" },
  };
  const user = untidyLaptop({ ...TREE, [SETTINGS]: settings });
  const { code, stdout } = await user.promote("build", "--strict", "--runtime", "pi");
  expect(code).toBe(0);
  expect(stdout).toMatch(
    /limits +leaves only plan.*\n +leaves are refused unless the pool sets API_TOKEN.*\n +NOT ENFORCED: settings\/sandbox.*\n +NOT ENFORCED: hooks\/opa/,
  );
});
