import { PromoteError } from "../../core/error.ts";
import { foldersAbove, type LeafFile, nameSome } from "../../core/leaf/files.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { type Entry, fileEntry } from "./archive.ts";
import type { KeptLeaf } from "./kept-leaf.ts";
import { FilesError, takenPaths, writeEntries } from "./pod.ts";

/**
 * Writes a leaf's inputs, and the files of the leaf that it continues, which they replace. Gives the
 * inputs of both.
 */
export async function placeFiles(
  workspace: Workspace,
  inputs: LeafFile[],
  earlier: KeptLeaf | undefined,
  { inCheckout }: { inCheckout: boolean },
): Promise<Entry[]> {
  const fresh = inputs.map(({ path, base64, executable }) =>
    fileEntry(path, Buffer.from(base64, "base64"), executable),
  );
  const entries = [...outOfTheWay(earlier?.files ?? [], fresh), ...fresh];
  if (entries.length === 0) return [];
  const inputPaths = new Set([...(earlier?.inputs ?? []), ...fresh.map(({ path }) => path)]);
  const allInputs = entries.filter(({ path }) => inputPaths.has(path));
  try {
    if (inCheckout) await addToCheckout(workspace, entries, allInputs);
    else await writeEntries(workspace, entries);
  } catch (error) {
    if (!(error instanceof FilesError)) throw error;
    throw new PromoteError("input_failed", `Cannot write the leaf's files: ${error.message}`);
  }
  return allInputs;
}

/** Nothing of the checkout is replaced. An earlier output that is there came with the earlier patch. */
async function addToCheckout(workspace: Workspace, entries: Entry[], inputs: Entry[]) {
  const pathsOf = (some: Entry[]) => some.map(({ path }) => path);
  const taken = await takenPaths(workspace, pathsOf(entries));
  const clashes = pathsOf(inputs).filter((path) => taken.has(path));
  if (clashes.length > 0) {
    throw new PromoteError(
      "input_failed",
      `The checkout has something of its own in the place of these inputs: ${nameSome(clashes)}.`,
    );
  }
  const absent = entries.filter(({ path }) => !taken.has(path));
  if (absent.length > 0) await writeEntries(workspace, absent, pathsOf(inputs));
}

/** Gives the entries that can stand beside the new files. */
function outOfTheWay(entries: Entry[], fresh: Entry[]): Entry[] {
  const files = new Set(fresh.map(({ path }) => path));
  const folders = new Set([...files].flatMap(foldersAbove));
  return entries.filter(
    ({ path }) => !folders.has(path) && ![...foldersAbove(path), path].some((at) => files.has(at)),
  );
}
