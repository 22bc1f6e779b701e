import { PLAN_MODE_NOTE } from "../../leaf/plan-mode.ts";
import { displacedNote } from "../../workspace/overlay.ts";
import { mayUseNamed } from "./agents.ts";
import type { Conversation } from "./conversation.ts";
import { resolvePathVariables } from "./entry/expand.ts";
import { agentMemory } from "./instructions.ts";
import type { LeafContext } from "./leaf-context.ts";

/** Pi's own would point the model at documentation on the harness's disk. */
const PREAMBLE =
  "You are a coding agent. Carry out the task with your tools, which run in a sandbox. Be concise, and give file paths clearly.";

const UNATTENDED =
  "You run unattended: nobody can answer a question or approve a step, so decide for yourself and say what you assumed. Your last message is your result.";

const TOOL_NAMES =
  "Your instructions may use Claude Code's names for tools. Here Bash is bash, Read is read, Write is write, Edit and MultiEdit are edit, Grep is grep, Glob is find, LS is ls, Task and Agent are task, and Skill and SlashCommand are skill. There is no TodoWrite, WebSearch or AskUserQuestion.";

/** Pi's list of skills says to read them. */
const LOADING_SKILLS =
  "Load a skill with the skill tool, and not by reading its SKILL.md: only the tool fills in its arguments and the output of its commands.";

/** What a conversation's system prompt has besides the bundle's instruction files and skills. */
export interface SystemPrompt {
  opening: string;
  notes: string[];
}

/** `tools` are the names of those that the conversation has. */
export async function systemPromptOf(
  leaf: LeafContext,
  { agent, depth, isPlanning }: Conversation,
  tools: string[],
): Promise<SystemPrompt> {
  const { config, instructions, workspace } = leaf;
  const definition = agent?.definition;
  const body = definition && (await config?.text(definition));
  const own = body && resolvePathVariables(body, definition, leaf);
  const mayFetch =
    tools.includes("bash") &&
    !leaf.denied.withholds("WebFetch") &&
    mayUseNamed(agent ?? {}, ["WebFetch"]);
  return {
    opening: own?.trim() || instructions.systemPrompt?.trim() || PREAMBLE,
    notes: [
      UNATTENDED,
      ...(isPlanning ? [PLAN_MODE_NOTE] : []),
      `${TOOL_NAMES} ${mayFetch ? "For WebFetch, use curl." : "You may not use WebFetch."}`,
      ...(tools.includes("skill") && instructions.skills.length > 0 ? [LOADING_SKILLS] : []),
      `Today's date is ${new Date().toISOString().slice(0, 10)}, in UTC.`,
      ...(leaf.displaced.length > 0 ? [displacedNote(leaf.displaced)] : []),
      ...(depth === 0 ? (leaf.notes ?? []) : []),
      ...instructions.appended,
      ...(config && definition?.memory ? [agentMemory(config, definition.memory, workspace)] : []),
    ],
  };
}
