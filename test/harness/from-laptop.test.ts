import { expect, test } from "vitest";
import { agent, installed } from "../support/build.ts";
import { skill } from "../support/laptop.ts";
import { useLocalLeaves } from "../support/local-leaf.ts";
import { bash, call, orders } from "../support/scripts.ts";

const local = useLocalLeaves();

test("a command finds its script, the script its library, its template and its variables", async () => {
  const bundle = await local.pushBuilt({
    ".claude/commands/go.md":
      "State: !`bash .claude/scripts/state.sh`\n@.claude/templates/plan.md\n!`cat ~/.claude/sign.txt`",
    ".claude/scripts/state.sh": '. "$(dirname "$0")/../common.sh"; report',
    ".claude/common.sh": 'report() { echo "stage is $STAGE"; }',
    ".claude/templates/plan.md": "The plan's outline",
    "~/.claude/sign.txt": "Signed by me",
    ".claude/settings.json": { env: { STAGE: "test" } },
  });
  const { text } = await local.run({ entry: "go" }, { bundle });
  expect(text).toContain("State: stage is test");
  expect(text).toContain("The plan's outline");
  expect(text).toContain("Signed by me");
});

test("an agent starts with its skills and notes, and a subfolder's files come after a read", async () => {
  const bundle = await local.pushBuilt({
    ".claude/agents/critic.md": agent("critic", "skills: [style]\nmemory: project\n"),
    ".claude/agent-memory/critic/MEMORY.md": "NOTED",
    ".claude/skills/style/SKILL.md": skill("Style", "PRELOADED"),
    "api/CLAUDE.md": "NESTED_RULE",
    "api/.claude/skills/style/SKILL.md": skill("NESTED_SKILL"),
  });
  const prompt = orders(bash("mkdir api; echo x >api/a"), call("read", { path: "api/a" }));
  await local.run({ prompt, agentType: "critic" }, { bundle });
  const marks = local.model.requests.map(({ body }) =>
    ["NOTED", "PRELOADED", "NESTED_RULE", "NESTED_SKILL"].filter((mark) =>
      JSON.stringify(body).includes(mark),
    ),
  );
  expect(marks.slice(1)).toEqual([
    ["NOTED", "PRELOADED"],
    ["NOTED", "PRELOADED", "NESTED_RULE", "NESTED_SKILL"],
  ]);
});

test("/lfg runs a plugin's only lfg, and an error lists the likeliest names first", async () => {
  const many = Array.from({ length: 30 }, (_, n) => [`.claude/commands/command-${n}.md`, "Text"]);
  const both = { "skills/ship/SKILL.md": skill("Ship") };
  const bundle = await local.pushBuilt({
    ...Object.fromEntries(many),
    ...installed({ kit: { ...both, "skills/lfg/SKILL.md": skill("Go", "GOING") }, other: both }),
  });
  expect((await local.run({ entry: "/lfg" }, { bundle })).text).toContain("GOING");
  await expect(local.run({ entry: "ship" }, { bundle })).rejects.toThrow(
    "It has: kit:ship, other:ship,",
  );
});
