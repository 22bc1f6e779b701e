import { findEntry } from "../../../../core/bundle/manifest.ts";
import type { Conversation } from "../conversation.ts";
import type { LeafContext } from "../leaf-context.ts";
import { expandEntry } from "./expand.ts";

/**
 * The skills and commands that an agent starts with. As in Claude Code, only their text counts, and
 * one that the model could not load itself is left out.
 */
export async function preloadedSkills(
  leaf: LeafContext,
  conversation: Conversation,
): Promise<string[]> {
  const { config } = leaf;
  const { skills = [], plugin, name: agent } = conversation.agent?.definition ?? {};
  if (!config) return [];
  const texts: string[] = [];
  for (const name of skills) {
    // A plugin's agents name its skills without the plugin's prefix.
    const prefixed = plugin ? findEntry(config.manifest, `${plugin}:${name}`) : undefined;
    const skill = findEntry(config.manifest, name) ?? prefixed;
    if (!skill || skill.disableModelInvocation) {
      const cause = skill ? "it has disable-model-invocation" : "the bundle does not have it";
      conversation.notify(`The agent ${agent} starts without its skill ${name}: ${cause}.`);
      continue;
    }
    const text = await expandEntry(skill, await config.text(skill), "", leaf);
    texts.push(`<skill name="${skill.name}">\n${text}\n</skill>`);
  }
  return texts;
}
