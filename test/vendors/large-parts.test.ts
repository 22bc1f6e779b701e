import { expect, test } from "vitest";
import { bash, useClaudeLeaves } from "../support/claude-leaf.ts";
import { markdown, on } from "../support/parity-setups.ts";
import { orders, outputsOf } from "../support/scripts.ts";

const local = useClaudeLeaves();

test("named files and an agent's notes are in place when their part is too large to hold", async () => {
  const bundle = await local.pushBuilt({
    ".claude/settings.json": { hooks: on("SessionStart", "true") },
    "~/.claude/commands/go.md": "Read ~/.claude/data/large.txt.",
    "~/.claude/data/large.txt": "row\n".repeat(1_200_000),
    "~/.claude/agents/scout.md": markdown(
      { name: "scout", description: "S", memory: "user" },
      "Go.",
    ),
    "~/.claude/agent-memory/scout/MEMORY.md": "index\n",
    "~/.claude/agent-memory/scout/north.md": "north\n",
  });
  const command = "cd ~/.claude; wc -l <data/large.txt; cat agent-memory/scout/*";
  const leaf = await local.run({ prompt: orders(bash(command)) }, { bundle });
  expect(outputsOf(leaf)[0]).toContain("1200000\nindex\nnorth");
});
