import { posix } from "node:path";
import type { Definition } from "../../../../core/bundle/manifest.ts";
import { escapeEmbeddedCommands, substitutionFor } from "../../../../core/claude/arguments.ts";
import { fillPathVariables, mentionedPaths, piecesOf } from "../../../../core/claude/entry.ts";
import type { Workspace } from "../../../workspace/workspace.ts";
import type { EntryContext } from "../leaf-context.ts";
import { runEmbedded } from "./embedded-command.ts";

const MAX_ATTACHMENTS = 50;
const ATTACHMENT_BYTES = 256 * 1024;

/** Turns a command or skill into the prompt that `/name arguments` gives in Claude Code. */
export async function expandEntry(
  entry: Definition,
  body: string,
  typed: string,
  context: EntryContext,
): Promise<string> {
  const { workspace } = context;
  const given = typed.trim();
  const substitution = substitutionFor(given, entry.arguments);
  const paths = (text: string) => resolvePathVariables(text, entry, context);
  const folder = skillFolder(entry, workspace);
  let prose = "";
  let prompt = folder ? `Base directory for this skill: ${folder}\n\n` : "";
  // Commands are found before arguments go in, so an argument can neither add nor end one.
  for (const piece of piecesOf(entry.bodyOffset > 0 ? body.replace(/^\s*\n/, "") : body)) {
    if (piece.kind === "prose") {
      const text = paths(
        substitution.apply(piece.text, ({ text }) => escapeEmbeddedCommands(text)),
      );
      prose += `${text}\n`;
      prompt += text;
    } else {
      prompt += await runEmbedded(paths(piece.text.trim()), substitution, context);
    }
  }
  if (given && !substitution.used)
    prompt += `\n\nARGUMENTS: ${paths(escapeEmbeddedCommands(given))}`;
  return prompt + (await attachments(`${prose}${given}`, context));
}

export function resolvePathVariables(
  text: string,
  definition: Definition,
  { sessionId, workspace }: EntryContext,
): string {
  return fillPathVariables(text, {
    SKILL_DIR: skillFolder(definition, workspace),
    PLUGIN_ROOT: definition.plugin && workspace.locate(`plugins/${definition.plugin}`),
    PROJECT_DIR: workspace.cwd,
    SESSION_ID: sessionId,
  });
}

function skillFolder({ path }: Definition, workspace: Workspace): string | undefined {
  return posix.basename(path) === "SKILL.md" ? workspace.locate(posix.dirname(path)) : undefined;
}

/** A mention of something that is not a file, such as a person, is only text. */
async function attachments(text: string, context: EntryContext): Promise<string> {
  const { workspace, denied, onAttach } = context;
  const mentions = mentionedPaths(text).map((path) => workspace.resolve(path));
  let attached = "";
  const paths = [...new Set(mentions)].filter((path) => denied.mayRead(path));
  for (const path of paths.slice(0, MAX_ATTACHMENTS)) {
    const data = await workspace.readStart(path, ATTACHMENT_BYTES + 1).catch(() => undefined);
    if (!data) continue;
    const fits = data.length <= ATTACHMENT_BYTES && !data.includes(0);
    const content = fits ? workspace.mask(data.toString()) : "[Not attached. Use the read tool.]";
    attached += `\n\n<file path="${path}">\n${content}\n</file>`;
    for (const note of onAttach?.(path) ?? []) attached += `\n\n${note}`;
  }
  if (paths.length <= MAX_ATTACHMENTS) return attached;
  return `${attached}\n\n[Files after the first ${MAX_ATTACHMENTS} mentions are not attached. Use the read tool.]`;
}
