import { GitError, Repository } from "../../core/changes/repository.ts";
import { PromoteError } from "../../core/error.ts";
import { podOf } from "./patch.ts";
import type { Workspace } from "./workspace.ts";

/**
 * Applies patches to a checkout, in order, and gives the tree that results. They stay uncommitted,
 * as another agent's edits are in a shared folder, so `git diff` shows them.
 */
export async function applyPatches(workspace: Workspace, patches: string[]): Promise<string> {
  const repository = new Repository(podOf(workspace), workspace.cwd);
  await repository.text("add", "--update");
  const staging = repository.withNewIndex();
  await staging.text("read-tree", await repository.text("write-tree"));
  for (const patch of patches) await merge(staging, patch);
  const tree = await staging.text("write-tree");
  await repository.text("read-tree", "--reset", "-u", tree);
  // A file that a patch added stays tracked, even if git would ignore it.
  await repository.text("reset", "--quiet", "--intent-to-add");
  return tree;
}

/** A patch names the version that it changes, so git can merge it into a later one. */
async function merge(staging: Repository, patch: string): Promise<void> {
  const args = ["apply", "--cached", "--3way", "--whitespace=nowarn"];
  try {
    await staging.bytes(args, { input: Buffer.from(patch) });
  } catch (error) {
    if (!(error instanceof GitError)) throw error;
    const entries = await staging.records("ls-files", "-z", "--unmerged");
    const paths = new Set(entries.map((entry) => entry.slice(entry.indexOf("\t") + 1)));
    const message =
      paths.size > 0
        ? `Two patches change the same lines of ${[...paths].join(", ")}.`
        : `A patch does not fit the changes before it: ${error.message}`;
    throw new PromoteError("changes_conflict", message);
  }
}
