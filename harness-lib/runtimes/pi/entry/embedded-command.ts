import type { Substitution } from "../../../../core/claude/arguments.ts";
import { type BoundCommand, bindArguments } from "../../../../core/claude/shell/bind-arguments.ts";
import { isFailure } from "../../../../core/claude/shell/exit-code.ts";
import { messageOf, PromoteError } from "../../../../core/error.ts";
import type { EntryContext } from "../leaf-context.ts";

/** Claude Code's words under disableSkillShellExecution. */
const SKIPPED = "[shell command execution disabled by policy]";

/** Runs an entry's !`command`, and gives the text that takes its place. */
export async function runEmbedded(
  command: string,
  substitution: Substitution,
  { workspace, denied, variables, restrictions }: EntryContext,
): Promise<string> {
  if (restrictions?.includes("no-embedded-commands")) return SKIPPED;
  let bound: BoundCommand;
  try {
    bound = bindArguments(command, substitution);
    denied.checkCommand(bound.script, { ...variables, ...bound.variables });
  } catch (error) {
    throw new PromoteError("expansion_failed", `!\`${command}\`: ${messageOf(error)}`);
  }
  const bindings = Object.keys(bound.variables).map((name, at) => `${name}=\${${at + 1}}; `);
  const { exitCode, output } = await workspace.run(`${bindings.join("")}set --; ${bound.script}`, {
    args: Object.values(bound.variables),
  });
  if (!isFailure(bound.script, exitCode)) return output.trim() || "(Bash completed with no output)";
  const message = `!\`${command}\` exited with ${exitCode}: ${output.trim().slice(-1000)}`;
  throw new PromoteError("expansion_failed", message);
}
