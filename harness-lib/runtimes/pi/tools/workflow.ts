import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import pLimit from "p-limit";
import * as z from "zod";
import { findEntry } from "../../../../core/bundle/manifest.ts";
import { EFFORTS } from "../../../../core/claude/efforts.ts";
import { type Agent, findAgent } from "../../../leaf/agents.ts";
import type { BundleConfig } from "../../../leaf/bundle-config.ts";
import { FINDING_TOOL } from "../../../leaf/finding-tool.ts";
import { CLAUDE_NAMES } from "../agents.ts";
import { Conversation } from "../conversation.ts";
import { loadEntry } from "../entry/load.ts";
import type { LeafContext } from "../leaf-context.ts";
import { textTool } from "./define.ts";

const SUBAGENTS_AT_ONCE = 8;

const SKILL_INPUT = z.object({ skill: z.string(), args: z.string().default("") });
const TASK_INPUT = z.object({
  subagent_type: z.string().default("general-purpose"),
  description: z.string().optional().describe("The task in a few words."),
  prompt: z.string().min(1),
  model: z
    .string()
    .optional()
    .describe("In place of the agent's own, such as haiku. Only if your instructions name one."),
  effort: z.enum(EFFORTS).optional().describe("Only if your instructions name one."),
});

/** Runs a subagent's conversation, and gives its answer. */
export type Delegate = (child: Conversation, prompt: string) => Promise<string>;

export function findingTool(leaf: LeafContext): ToolDefinition {
  const { name, description, input } = FINDING_TOOL;
  return textTool(name, description, input, (finding) => {
    leaf.report(finding);
    return "Recorded.";
  });
}

export function skillTool(
  leaf: LeafContext,
  conversation: Conversation,
  config: BundleConfig,
): ToolDefinition {
  // Skills are in the system prompt. A command is of use only to an agent that has this tool.
  const commands = config.manifest.commands
    .filter(({ disableModelInvocation }) => !disableModelInvocation)
    .map(({ name, description }) => `\n- ${name}: ${description}`);
  const listing = commands.length > 0 ? ` The slash commands:${commands.join("")}` : "";
  return textTool(
    "skill",
    `Loads a skill or slash command by name, with its arguments filled in. Follow what it gives.${listing}`,
    SKILL_INPUT,
    async ({ skill, args }) => {
      const entry = findEntry(config.manifest, skill);
      if (!entry || entry.disableModelInvocation) throw new Error(`You have no skill "${skill}".`);
      for (const name of [entry.name, entry.alias ?? entry.name]) {
        leaf.denied.checkName(CLAUDE_NAMES.skill, `${name} ${args}`.trim());
        leaf.denied.checkName(CLAUDE_NAMES.skill, name);
      }
      return loadEntry(leaf, conversation, entry, await config.text(entry), args);
    },
  );
}

export function taskTool(
  leaf: LeafContext,
  parent: Conversation,
  agents: Agent[],
  delegate: Delegate,
): ToolDefinition {
  const limit = pLimit(SUBAGENTS_AT_ONCE);
  const listing = agents.map(({ name, description }) => `- ${name}: ${description}`);
  return textTool(
    "task",
    `Hands a task to a subagent, and gives its answer. It shares your files but not your conversation, so tell it all that it needs. Tasks of one message run at the same time. The agents:\n${listing.join("\n")}`,
    TASK_INPUT,
    ({ subagent_type, prompt, model, effort }) => {
      const agent = findAgent(agents, subagent_type);
      leaf.denied.checkName(CLAUDE_NAMES.task, agent.name);
      const child = new Conversation(leaf, {
        agent,
        model: leaf.models.resolve(model || agent.model, parent.model),
        effort: effort ?? agent.definition?.effort ?? parent.effort,
        parent,
      });
      return limit(() => delegate(child, prompt));
    },
  );
}
