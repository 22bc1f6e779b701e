import { isUtf8 } from "node:buffer";
import { posix } from "node:path";
import { MiB } from "../../core/bundle/limits.ts";
import { digestOf, shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { CallResult } from "../../core/sandbox/channel.ts";
import type { Workspace } from "./workspace.ts";

const MAX_PATCH_BYTES = 8 * MiB;
/** The leaf's own time limit comes first. */
const timeoutMs = 24 * 60 * 60_000;

/** Fills the working directory, and gives the commit. */
export async function checkOut(
  workspace: Workspace,
  repoUrl: string,
  ref = "HEAD",
): Promise<string> {
  const mirror = `${posix.dirname(workspace.dir)}/.mirrors/${shortDigest(digestOf(repoUrl))}`;
  const argv = ["leaf_checkout", workspace.dir, repoUrl, ref, mirror];
  const result = await workspace.call(argv, { timeoutMs });
  const output = succeeded(result, `Cannot check out ${ref} of ${repoUrl}`);
  return output.toString().trim().split("\n").at(-1) ?? "";
}

export async function patchSince(workspace: Workspace, commit: string): Promise<string> {
  const diff = async (mode: string) => {
    const argv = ["leaf_patch", workspace.dir, commit, String(MAX_PATCH_BYTES + 1), mode];
    const result = await workspace.call(argv, { timeoutMs, maxOutputBytes: MAX_PATCH_BYTES + 1 });
    return succeeded(result, "Cannot make the patch");
  };
  let patch = await diff("");
  // JSON cannot carry the lines of a file in another encoding, but a binary patch is ASCII.
  if (!isUtf8(patch)) patch = await diff("binary");
  if (patch.length <= MAX_PATCH_BYTES) return patch.toString();
  throw new PromoteError("checkout_failed", "The patch is over the limit of 8 MiB.", {
    hint: "Have the leaf push a branch, or add what it generates to .gitignore.",
  });
}

function succeeded({ exitCode, output }: CallResult, failure: string): Buffer {
  if (exitCode === 0) return output;
  throw new PromoteError("checkout_failed", `${failure}: ${output.toString().trim()}`);
}
