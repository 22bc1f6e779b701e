import { parseRule } from "../../../core/claude/tool-rule.ts";
import type { Agent } from "../../leaf/agents.ts";

/** Claude Code's names for Pi's tools. */
export const CLAUDE_NAMES = {
  bash: ["Bash"],
  read: ["Read"],
  write: ["Write"],
  edit: ["Edit"],
  grep: ["Grep"],
  find: ["Glob"],
  ls: ["LS"],
  task: ["Agent", "Task"],
  skill: ["Skill"],
};

/** Whether an agent's lists allow one of Pi's tools. */
export function mayUse(agent: Partial<Agent>, tool: string): boolean {
  const names = CLAUDE_NAMES[tool as keyof typeof CLAUDE_NAMES];
  // An agent with a memory has to read it, so Claude Code adds that tool.
  const tools = agent.tools && agent.definition?.memory ? [...agent.tools, "Read"] : agent.tools;
  // Claude Code overlooks `disallowedTools: bash`, but a person there is still asked.
  const meant = agent.disallowedTools?.some((rule) => parseRule(rule).tool.toLowerCase() === tool);
  return mayUseNamed({ ...agent, tools }, names) && !meant;
}

/** The same by Claude Code's names for a tool. As there, a specifier narrows neither list. */
export function mayUseNamed({ tools, disallowedTools }: Partial<Agent>, names: string[]): boolean {
  const named = (rule: string) => ["*", ...names].includes(parseRule(rule).tool);
  return (tools?.some(named) ?? true) && !disallowedTools?.some(named);
}

/** The agents that a leaf's own agent may start: all, unless its tools say `Agent(one, other)`. */
export function mayStart({ tools = [] }: Partial<Agent>, name: string): boolean {
  const listed = tools
    .map(parseRule)
    .filter(({ tool }) => CLAUDE_NAMES.task.includes(tool))
    .flatMap(({ specifier }) => specifier?.split(",").map((each) => each.trim()) ?? []);
  return listed.length === 0 || listed.some((each) => each === name || name.endsWith(`:${each}`));
}
