import type { Definition } from "../../../core/bundle/manifest.ts";
import { EFFORTS } from "../../../core/claude/efforts.ts";
import { withheldTools } from "../../../core/evals/tools.ts";
import { type Agent, agentsOf, findAgent } from "../../leaf/agents.ts";
import type { ModelAccess, ModelGrant } from "../../leaf/model-access.ts";
import { PLAN_MODE_NOTICE } from "../../leaf/plan-mode.ts";
import type { TurnRequest } from "../../leaf/runtime.ts";
import { FINDING_TOOL_NAME } from "./findings.ts";
import type { Settings } from "./settings.ts";

const LONG_CONTEXT = /\[1m\]$/i;

const MODE_NOTICES = {
  plan: [PLAN_MODE_NOTICE],
  dontAsk: [
    "The leaf may use only what permissions.allow names, and what never needs approval. The setting permissions.defaultMode says so.",
  ],
  bypassPermissions: [],
};

export type PermissionMode = keyof typeof MODE_NOTICES;

/** What the envelope, the entry, the agent and the settings decide between them. */
export interface Choices {
  /** The provider's id. */
  model: string;
  hasLongContext: boolean;
  /** What the leaf may call beside the installation's aliases. */
  models: string[];
  /** The envelope's `agentType`. */
  agent?: Agent;
  mode: PermissionMode;
  /** For the transcript. */
  notices: string[];
}

/** Throws for an agent or a model that does not exist. */
export function choose(request: TurnRequest, settings: Settings, access: ModelAccess): Choices {
  const { envelope, config, entry } = request;
  const agents = agentsOf(config?.manifest);
  const agent = envelope.agentType ? findAgent(agents, envelope.agentType) : undefined;
  const mainAgent = agent ?? agents.find(({ name }) => name === settings.agent);
  const asked = [envelope.model, mainAgent?.model, settings.model].find(isModel);
  const id = access.resolve(asked);
  const mode = modeOf(settings, mainAgent);
  // Claude Code switches to an entry's model by itself, and would find out late that there is none.
  if (!isModel(envelope.model) && isModel(entry?.definition.model)) {
    access.resolve(entry.definition.model);
  }
  const { skills = [], commands = [] } = config?.manifest ?? {};
  const named = [...skills, ...commands, ...agents].flatMap(({ model }) => model ?? []);
  return {
    model: id,
    hasLongContext: LONG_CONTEXT.test(asked ?? ""),
    models: [id, ...named, ...settings.models],
    agent,
    mode,
    notices: MODE_NOTICES[mode],
  };
}

/** The entry, if its `model:` has to give way to the envelope's. Claude Code prefers it to `--model`. */
export function overruledEntry({ envelope, entry }: TurnRequest): Definition | undefined {
  return isModel(envelope.model) && entry?.definition.model ? entry.definition : undefined;
}

/**
 * Nobody can approve a call, so a mode that would ask allows instead, as on Pi. Deny rules, ask rules
 * and hooks still refuse in that mode. A mode that forbids is kept.
 */
export function modeOf({ defaultMode }: Settings, agent?: Agent): PermissionMode {
  if (defaultMode === "plan" || agent?.definition?.planMode) return "plan";
  return defaultMode === "dontAsk" ? "dontAsk" : "bypassPermissions";
}

/** The flags for one turn. `maxTurns` is the leaf's, which an agent can only lower. */
export function argsFor(
  request: TurnRequest,
  choices: Choices,
  maxTurns: number,
  grant: ModelGrant,
): string[] {
  const { envelope, allowedTools } = request;
  const { agent } = choices;
  const model = grant.nameOf(choices.model) + (choices.hasLongContext ? "[1m]" : "");
  const { maxTurns: agentTurns = maxTurns } = agent?.definition ?? {};
  const args = [`--model=${model}`, `--max-turns=${Math.min(maxTurns, agentTurns)}`];
  if (agent) args.push(`--agent=${agent.name}`);
  // `--agent` overlooks the agent's effort, which a subagent of the same type has.
  const effort = envelope.effort ?? EFFORTS.find((level) => level === agent?.definition?.effort);
  if (effort) args.push(`--effort=${effort}`);
  if (envelope.tools === false) return [...args, "--tools=", "--disallowedTools=*"];
  const withheld = allowedTools ? withheldTools(allowedTools) : [];
  if (envelope.subagents === false) withheld.push("Agent", "Workflow");
  if (withheld.length > 0) args.push(`--disallowedTools=${withheld.join(",")}`);
  return [...args, `--allowedTools=${FINDING_TOOL_NAME}`];
}

function isModel(name: string | undefined): name is string {
  return Boolean(name) && name !== "inherit";
}
