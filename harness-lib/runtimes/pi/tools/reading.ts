import { posix } from "node:path";
import type { Definition } from "../../../../core/bundle/manifest.ts";
import type { Conversation } from "../conversation.ts";
import type { LeafContext } from "../leaf-context.ts";

/** Gives what the model is to be told because it has read a file. Reading a SKILL.md loads the skill. */
export function afterReading(
  leaf: LeafContext,
  conversation: Conversation,
  path: string,
): string[] {
  const skill = skillAt(leaf, path);
  if (skill) conversation.adopt(skill);
  const forbidden = skill?.disallowedTools?.join(", ");
  return [
    ...(forbidden ? [`[From now on the skill ${skill?.name} forbids: ${forbidden}.]`] : []),
    ...conversation.reveal(path),
  ];
}

/** The skill whose SKILL.md is at an absolute path, in the bundle or by a link to it. */
export function skillAt({ config, workspace }: LeafContext, path: string): Definition | undefined {
  if (posix.basename(path) !== "SKILL.md") return undefined;
  return config?.manifest.skills.find((skill) => {
    const linked = ["~/.claude", ".claude"].map((root) =>
      workspace.resolve(`${root}/${skill.path}`),
    );
    return [workspace.locate(skill.path), ...linked].includes(path);
  });
}
