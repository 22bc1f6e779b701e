import { MiB } from "../../core/bundle/limits.ts";
import { Repository } from "../../core/changes/repository.ts";
import { PromoteError } from "../../core/error.ts";
import { foldersAbove, nameSome } from "../../core/leaf/files.ts";
import { callGit } from "./checkout.ts";
import { type Products, podOf } from "./patch.ts";
import type { Workspace } from "./workspace.ts";

/**
 * A new folder with more files is hidden as a whole, since git tries each pattern on each file. In a
 * smaller one only the set-up's own files are, so that the leaf's git shows what it adds there.
 */
const MAX_SINGLE_FILES = 100;
const UNTRACKED = ["ls-files", "-z", "--others", "--exclude-standard"];

/** After a set-up: puts back the tracked files that it changed, and has git ignore those that it made. */
export async function keepOutOfPatch(
  workspace: Workspace,
): Promise<{ undone: string[]; products: Products }> {
  const failure = "Cannot tell what the set-up changed";
  const changed = await callGit(workspace, ["setup_after", workspace.dir], failure, {
    maxOutputBytes: 64 * MiB,
  });
  const undone = changed.toString().split("\0").filter(Boolean);
  const repository = new Repository(podOf(workspace), workspace.cwd);
  const files = await repository.records(...UNTRACKED);
  if (files.length === 0) return { undone, products: { files, hidden: [] } };

  const hidden = withFoldersFolded(files, await repository.records(...UNTRACKED, "--directory"));
  const input = [Buffer.from(hidden.map((path) => `${patternFor(path)}\n`).join(""))];
  await callGit(workspace, ["setup_hide", workspace.dir], failure, { input });
  const showing = await repository.records(...UNTRACKED);
  if (showing.length === 0) return { undone, products: { files, hidden } };
  throw new PromoteError(
    "setup_failed",
    `The set-up made files that would be in the patch, as when .gitignore names them with "!": ${nameSome(showing)}. Have the command remove them, or the repository ignore them.`,
  );
}

/** `tops` has the outermost folders in which nothing is tracked, each with a slash at its end. */
function withFoldersFolded(files: string[], tops: string[]): string[] {
  const known = new Set(tops);
  const topOf = (file: string) => foldersAbove(file).find((folder) => known.has(`${folder}/`));
  return [...Map.groupBy(files, topOf)].flatMap(([top, inside]) =>
    top !== undefined && inside.length > MAX_SINGLE_FILES ? `${top}/` : inside,
  );
}

function patternFor(path: string): string {
  return `/${path.replace(/[[\]*?\\ ]/g, "\\$&").replace(/[\r\n]/g, "?")}`;
}
