import type { Definition, Manifest } from "../../core/bundle/manifest.ts";
import { PromoteError } from "../../core/error.ts";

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

const PI_TOOL: Record<string, string> = {
  glob: "find",
  multiedit: "edit",
  notebookedit: "edit",
  agent: "task",
  slashcommand: "skill",
};

export function agentsOf(manifest?: Manifest): Agent[] {
  const own = (manifest?.agents ?? []).map((definition) => ({ ...definition, definition }));
  return [...own, ...BUILT_IN.filter(({ name }) => !own.some((agent) => agent.name === name))];
}

/** A plugin's commands call its agents without the plugin's prefix. */
export function findAgent(manifest: Manifest | undefined, name: string): Agent {
  const agents = agentsOf(manifest);
  const [unprefixed, rival] = agents.filter((agent) => agent.name.endsWith(`:${name}`));
  const agent = agents.find((each) => each.name === name) ?? (rival ? undefined : unprefixed);
  if (agent) return agent;
  const names = agents.map((each) => each.name).join(", ");
  throw new PromoteError("unknown_agent", `There is no agent "${name}". There are: ${names}.`);
}

/** Whether an agent's lists, which are in Claude Code's names, allow one of Pi's tools. */
export function mayUse({ tools, disallowedTools = [] }: Partial<Agent>, tool: string): boolean {
  const names = (rule: string) => {
    const name = rule.replace(/\(.*/s, "").trim().toLowerCase();
    return name === "*" || (PI_TOOL[name] ?? name) === tool;
  };
  return (tools?.some(names) ?? true) && !disallowedTools.some(names);
}
