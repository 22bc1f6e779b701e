import { MiB } from "../../../core/bundle/limits.ts";
import { PromoteError } from "../../../core/error.ts";
import { callGit } from "../checkout.ts";
import type { Workspace } from "../workspace.ts";

const MAX_BYTES = 16 * MiB;

/**
 * Reads files as the default branch of the checkout's repository has them, by their paths in it.
 * Without `paths`, it reads all that are named like instruction files. What is no file is left out.
 */
export async function readDefaultBranch(
  workspace: Workspace,
  paths: string[] = [],
): Promise<Map<string, Buffer>> {
  const argv = ["leaf_read_default_branch", workspace.dir, String(MAX_BYTES + 1), ...paths];
  const failure = "Cannot read the instruction files of the default branch";
  const output = await callGit(workspace, argv, failure, { maxOutputBytes: MAX_BYTES + MiB });
  if (output.length > MAX_BYTES) {
    throw new PromoteError("checkout_failed", `${failure}: with their imports, they pass 16 MiB.`);
  }
  return parseBatch(output);
}

/** `output` has a line for each path, an empty line, and what `git cat-file --batch` says of each. */
function parseBatch(output: Buffer): Map<string, Buffer> {
  const files = new Map<string, Buffer>();
  const endOfPaths = output.indexOf("\n\n");
  if (endOfPaths === -1) return files;
  let at = endOfPaths + 2;
  for (const path of output.toString("utf8", 0, endOfPaths).split("\n")) {
    const start = output.indexOf("\n", at) + 1;
    const [, type, size] = /(\w+) (\d+)\n$/.exec(output.toString("latin1", at, start)) ?? [];
    // A path that is missing has only its header. A link that leads nowhere has text after it.
    at = size === undefined ? start : start + Number(size) + 1;
    if (type === "blob") files.set(path, output.subarray(start, at - 1));
  }
  return files;
}
