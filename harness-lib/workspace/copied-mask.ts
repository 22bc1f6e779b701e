import { countMasks, MASK } from "./mask.ts";
import type { Workspace } from "./workspace.ts";

// The model reads masks, and would write them back as if they were a file's text.

/** Throws if `content`, as the whole of the file at `path`, would put a mask in a value's place. */
export async function refuseMaskInFile(workspace: Workspace, path: string, content: string) {
  if (!content.includes(MASK)) return;
  const old = await workspace.read(path).then(String, (error) => {
    if (error.code === "ENOENT") return "";
    throw error;
  });
  refuseMaskInEdit(workspace, path, old, content);
}

/** The same for a part of the file. */
export function refuseMaskInEdit(workspace: Workspace, path: string, old: string, next: string) {
  const standsForValue = workspace.hasMasked || workspace.secrets.foundIn(old);
  if (!standsForValue || countMasks(next) <= countMasks(old)) return;
  throw new Error(
    `${MASK} stands for a value that is hidden from you, so nothing was written to ${path}. Edit only the text around it.`,
  );
}
