import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import { CLAUDE_NAMES } from "../agents.ts";
import type { LeafContext } from "../leaf-context.ts";

/** Leaves out the tools that the rules deny, and holds each call of the others to the rules. */
export function permitted(tools: ToolDefinition[], leaf: LeafContext): ToolDefinition[] {
  return tools.flatMap((tool) => {
    // Claude Code overlooks a rule that says `bash`, but a person there is still asked.
    const names = [tool.name, ...CLAUDE_NAMES[tool.name as keyof typeof CLAUDE_NAMES]];
    if (names.some((name) => leaf.denied.withholds(name) || leaf.withheld.includes(name)))
      return [];
    const execute: ToolDefinition["execute"] = async (id, input, ...rest) => {
      // Not the rules as they were: a skill that is loaded adds to them.
      leaf.denied.checkCall(names, asInClaudeCode(input as Record<string, unknown>));
      return tool.execute(id, input, ...rest);
    };
    return { ...tool, execute };
  });
}

/** There, a time limit is in milliseconds. */
function asInClaudeCode(input: Record<string, unknown>): Record<string, unknown> {
  return typeof input.timeout === "number" ? { ...input, timeout: input.timeout * 1000 } : input;
}
