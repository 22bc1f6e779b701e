import type { Definition, Manifest } from "../../../core/bundle/manifest.ts";
import { parseRule } from "../../../core/claude/tool-rule.ts";
import { PromoteError } from "../../../core/error.ts";

/** A bundle's agent has a `definition`, whose body is its system prompt. */
export interface Agent
  extends Pick<Definition, "name" | "description" | "model" | "tools" | "disallowedTools"> {
  definition?: Definition;
}

const LOOKS_ONLY = { disallowedTools: ["Write", "Edit", "Task"] };

/** Workflows name these without defining them, because Claude Code has them built in. */
const BUILT_IN: Agent[] = [
  { name: "general-purpose", description: "Carries out any task of several steps." },
  { name: "Explore", description: "Searches the code and reports what it finds.", ...LOOKS_ONLY },
  { name: "Plan", description: "Studies the code and proposes a plan.", ...LOOKS_ONLY },
];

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

export function agentsOf(manifest?: Manifest): Agent[] {
  const own = (manifest?.agents ?? []).map((definition) => ({ ...definition, definition }));
  return [...own, ...BUILT_IN.filter(({ name }) => !own.some((agent) => agent.name === name))];
}

/** A plugin's commands call its agents without the plugin's prefix. */
export function findAgent(agents: Agent[], name: string): Agent {
  const [unprefixed, rival] = agents.filter((agent) => agent.name.endsWith(`:${name}`));
  const agent = agents.find((each) => each.name === name) ?? (rival ? undefined : unprefixed);
  if (agent) return agent;
  const names = agents.map((each) => each.name).join(", ");
  throw new PromoteError("unknown_agent", `There is no agent "${name}". There are: ${names}.`);
}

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
