import { skillsOf } from "../../../leaf/agents.ts";
import type { Conversation } from "../conversation.ts";
import type { LeafContext } from "../leaf-context.ts";
import { expandEntry } from "./expand.ts";

/** The skills and commands that an agent starts with. As in Claude Code, only their text counts. */
export async function preloadedSkills(
  leaf: LeafContext,
  conversation: Conversation,
): Promise<string[]> {
  const { config } = leaf;
  if (!config) return [];
  const notify = (message: string) => conversation.notify(message);
  const texts: string[] = [];
  for (const skill of skillsOf(config.manifest, conversation.agent, notify)) {
    const text = await expandEntry(skill, await config.text(skill), "", leaf);
    texts.push(`<skill name="${skill.name}">\n${text}\n</skill>`);
  }
  return texts;
}
