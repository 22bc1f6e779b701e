import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import * as z from "zod";
import { readScript } from "../../../../core/claude/shell/script.ts";
import { UnreadableShell } from "../../../../core/claude/shell/syntax.ts";
import { refuseEditsInPlanMode } from "../../../leaf/plan-mode.ts";
import { DEFAULT_TIMEOUT_SECONDS } from "../../../workspace/run-script.ts";
import type { Conversation } from "../conversation.ts";
import type { LeafContext } from "../leaf-context.ts";
import { textTool } from "./define.ts";
import { afterReading } from "./reading.ts";

const INPUT = z.object({
  command: z.string(),
  timeout: z
    .number()
    .positive()
    .max(86_400)
    .default(DEFAULT_TIMEOUT_SECONDS)
    .describe("In seconds."),
});

/** Pi's own would spill long output to the harness's disk. */
export function bashTool(leaf: LeafContext, conversation: Conversation): ToolDefinition {
  return textTool(
    "bash",
    "Runs a shell command, and gives the last 50 KB of its stdout and stderr. Each command starts afresh in the working directory.",
    INPUT,
    async ({ command, timeout }) => {
      leaf.denied.checkCommand(command, leaf.variables);
      if (conversation.isPlanning) refuseEditsInPlanMode(command, leaf);
      const { exitCode, output } = await leaf.workspace.run(command, { timeoutSeconds: timeout });
      const notes = filesReadBy(command, leaf).flatMap((path) =>
        afterReading(leaf, conversation, path),
      );
      const ending = exitCode === 0 ? [] : [`The command exited with ${exitCode}.`];
      const text = [output, ...ending, ...notes].join("\n");
      if (exitCode !== 0) throw new Error(text);
      return text || "(no output)";
    },
  );
}

/** As in Claude Code, `cat FILE` counts as a read. */
function filesReadBy(command: string, { workspace, variables }: LeafContext): string[] {
  try {
    const { files } = readScript(command, workspace.cwd, variables);
    return files
      .filter(({ access }) => access === "Read")
      .map(({ path }) => workspace.resolve(path));
  } catch (error) {
    if (error instanceof UnreadableShell) return [];
    throw error;
  }
}
