import { imageMeta } from "image-meta";
import { beforeAll, expect, test } from "vitest";
import { useHarness } from "../support/harness.ts";
import { imagesIn, png } from "../support/images.ts";
import { bash, call, effortOf, obey, orders } from "../support/scripts.ts";

const release = useHarness("features");
const markdown = (fields: string, body: string) =>
  `---\ndescription: About\n${fields}\n---\n${body}`;
let laptop: ReturnType<typeof release.laptop>;

beforeAll(() => {
  release.model.script = obey;
  const calls = [
    bash("uname"),
    call("write", { path: "api/a.ts", content: "needle" }),
    call("grep", { pattern: "needle", glob: "./api/*.ts,*.tsx" }),
    call("read", { path: ".claude/templates/page.png" }),
    call("task", { subagent_type: "helper", prompt: "Help." }),
  ];
  laptop = release.laptop({
    ".claude/settings.json": JSON.stringify({ env: { STAGE: "test" } }),
    ".claude/commands/plan.md": markdown(
      "model: fable\neffort: max\ndisallowed-tools: Bash(uname:*)",
      `!\`.claude/scripts/state.sh\` !\`sh ~/.claude/scripts/mine.sh\` @.claude/templates/plan.md\n${orders(...calls)}`,
    ),
    ".claude/scripts/state.sh": '#!/bin/sh\necho "stage $STAGE in $LANG"',
    "~/.claude/scripts/mine.sh": "echo mine",
    ".claude/templates/plan.md": "The template.",
    ".claude/templates/page.png": png(1280, 9000),
    ".claude/agents/helper.md": markdown("name: helper\nskills: [care]\nmemory: project", "Hi."),
    ".claude/agent-memory/helper/MEMORY.md": "Remembered.",
    ".claude/skills/care/SKILL.md": markdown("name: care", "Be careful."),
    "api/CLAUDE.md": "Version every route.",
  });
});

test("a pushed workflow has its files, variables, model, effort, limits and agents", async () => {
  await laptop.json("push");
  const { code, stdout, stderr } = await laptop.promote("run", "plan");
  expect(code, stderr).toBe(0);

  expect(JSON.parse(stdout)).toEqual([
    expect.stringContaining("denied by the rule Bash(uname:*)"),
    expect.stringContaining("Version every route."),
    "api/a.ts:1:needle",
    expect.stringContaining("original 1280x9000"),
    expect.stringContaining("Be careful."),
  ]);
  const last = release.model.requests.at(-1);
  expect(last.prompt).toMatch(/^stage test in C\.UTF-8 mine [\s\S]*The template\./);
  expect([last.model, effortOf(last)]).toEqual(["claude-fable-5-2", "max"]);
  expect(imageMeta(imagesIn(last)[0])).toMatchObject({ height: 2000 });
  expect(release.model.requests.at(-2).system).toContain("Remembered.");
});

test("a credential in the settings' env stays behind, and a pool without it says so", async () => {
  const env = { API_TOKEN: "made-up-laptop-token" };
  laptop.write({ ".claude/settings.json": JSON.stringify({ env }) });
  const { code, stderr } = await laptop.promote("push");
  expect(code).toBe(2);
  expect(stderr).toContain("--deny env/API_TOKEN");
});
