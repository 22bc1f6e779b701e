import { posix } from "node:path";
import type { Definition } from "../../../core/bundle/manifest.ts";
import { substitutionFor } from "../../../core/claude/arguments.ts";
import { fillPathVariables, piecesOf } from "../../../core/claude/entry.ts";
import { refusePastedSyntax } from "../../../core/claude/shell/pasted-arguments.ts";
import { messageOf, PromoteError } from "../../../core/error.ts";
import { type Agent, skillsOf } from "../../leaf/agents.ts";
import type { RunningLeaf, TurnRequest } from "../../leaf/runtime.ts";
import { userMessage } from "./messages.ts";

/** What a user would type. Claude Code expands an entry itself. */
export function promptOf({ envelope, entry }: TurnRequest): string {
  const { prompt = "", arguments: typed = "" } = envelope;
  // A prompt is sent as it is, and Claude Code takes it for a command only if `/` comes first.
  if (!entry) return prompt.startsWith("/") ? ` ${prompt}` : prompt;
  const { name } = entry.definition;
  if (/\s/.test(name)) {
    const message = `Claude Code cannot run "${name}" as an entry, since its name has a space.`;
    throw new PromoteError("unknown_entry", message, { hint: "Rename its folder." });
  }
  const substitution = substitutionFor(typed, entry.definition.arguments);
  for (const { text } of piecesOf(entry.body).filter(({ kind }) => kind === "command")) {
    try {
      refusePastedSyntax(text, substitution);
    } catch (error) {
      throw new PromoteError("expansion_failed", `!\`${text}\`: ${messageOf(error)}`);
    }
  }
  return typed ? `/${name} ${typed}` : `/${name}`;
}

/**
 * Messages that put an `agentType`'s skills in front of the prompt, and call no model. A subagent of
 * that type would start with them, and `--agent` leaves them out.
 */
export async function preloadsFor(
  leaf: RunningLeaf,
  { config }: TurnRequest,
  agent: Agent | undefined,
): Promise<object[]> {
  if (!config) return [];
  const notify = (message: string) => leaf.emit({ type: "notice", message });
  const preload = async (skill: Definition) => {
    const body = await config.text(skill);
    // Only Claude Code can run its commands under the bundle's rules. But as a command, a skill that
    // is not `user-invocable` is refused, and one with `context: fork` runs, so the rest go as text.
    if (piecesOf(body).length > 1) return userMessage(`/${skill.name}`, { shouldQuery: false });
    const { workspace } = leaf;
    const folder = workspace.locate(posix.dirname(skill.path));
    const text = fillPathVariables(body, {
      SKILL_DIR: folder,
      PLUGIN_ROOT: skill.plugin && workspace.locate(`plugins/${skill.plugin}`),
      PROJECT_DIR: workspace.cwd,
    });
    const content = `<skill name="${skill.name}" directory="${folder}">\n${text}\n</skill>`;
    return userMessage(content, { shouldQuery: false, client_composed: true });
  };
  return Promise.all(skillsOf(config.manifest, agent, notify).map(preload));
}
