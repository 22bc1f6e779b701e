import { isInside } from "../../core/claude/permissions.ts";
import { readScript } from "../../core/claude/shell/script.ts";
import type { Workspace } from "../workspace/workspace.ts";

export const PLAN_MODE_NOTE =
  "Plan mode is active: change no file, and run no command that changes anything. Study the task, and give your plan as your result.";

export const PLAN_MODE_NOTICE =
  "The leaf is in plan mode, so it edits nothing. The setting permissions.defaultMode, or its agent's permissionMode, says so.";

/** Throws if a command names a file in the working directory to change, or cannot be read. */
export function refuseEditsInPlanMode(
  command: string,
  { workspace, variables }: { workspace: Workspace; variables: Record<string, string> },
): void {
  const scratch = { ...variables, TMPDIR: `${workspace.dir}/tmp` };
  const edit = readScript(command, workspace.cwd, scratch).files.find(
    ({ access, path }) => access === "Edit" && isInside(workspace.cwd, workspace.resolve(path)),
  );
  if (edit) throw new Error(`Permission was denied: plan mode allows no change to ${edit.path}.`);
}
