import { type Definition, findEntry, type Manifest } from "../../core/bundle/manifest.ts";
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

/**
 * The skills and commands that an agent starts with. As in Claude Code, one that the model could not
 * load itself is left out.
 */
export function skillsOf(
  manifest: Manifest,
  agent: Agent | undefined,
  notify: (message: string) => void,
): Definition[] {
  const { skills = [], plugin } = agent?.definition ?? {};
  return skills.flatMap((name) => {
    // A plugin's agents name its skills without the plugin's prefix.
    const prefixed = plugin ? findEntry(manifest, `${plugin}:${name}`) : undefined;
    const skill = findEntry(manifest, name) ?? prefixed;
    if (skill && !skill.disableModelInvocation) return skill;
    const cause = skill ? "it has disable-model-invocation" : "the bundle does not have it";
    notify(`The agent ${agent?.name} starts without its skill ${name}: ${cause}.`);
    return [];
  });
}
