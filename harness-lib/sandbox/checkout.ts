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

/** Gives a patch that applies and shows no secret, and whether it adds a mask in place of one. */
export async function patchSince(
  workspace: Workspace,
  commit: string,
  mask: (text: string) => string,
): Promise<{ patch: string; addsMask: boolean }> {
  // Never 0: `git apply` refuses a hunk without context, or puts it at the end of the file.
  for (const context of [3, 1]) {
    const data = await diff(workspace, commit, "", context);
    const text = data.toString();
    const patch = mask(text);
    if (!isUtf8(data)) {
      // A binary patch holds whole files, and cannot be masked.
      if (patch !== text) break;
      // JSON cannot carry the lines of a file in another encoding, but a binary patch is ASCII.
      const binary = await diff(workspace, commit, "binary", context);
      return { patch: binary.toString(), addsMask: false };
    }
    const lines = text.split("\n");
    const masked = patch.split("\n").filter((line, at) => line !== lines[at]);
    // Git does not compare added lines, nor the heading that follows a hunk's numbers.
    if (masked.every((line) => /^(\+|@@ .* @@ )/.test(line))) {
      return { patch, addsMask: masked.some((line) => line.startsWith("+")) };
    }
  }
  throw new PromoteError(
    "checkout_failed",
    "The patch would show a value from one of the pool's Secrets, and would not apply with it masked. Keep values that are not secret out of those Secrets, or have the leaf push a branch.",
  );
}

async function diff(workspace: Workspace, commit: string, mode: "" | "binary", context: number) {
  const maxOutputBytes = MAX_PATCH_BYTES + 1;
  const argv = ["leaf_patch", workspace.dir, commit, String(maxOutputBytes), mode, String(context)];
  const result = await workspace.call(argv, { timeoutMs, maxOutputBytes });
  const patch = succeeded(result, "Cannot make the patch");
  if (patch.length <= MAX_PATCH_BYTES) return patch;
  throw new PromoteError("checkout_failed", "The patch is over the limit of 8 MiB.", {
    hint: "Have the leaf push a branch, or add what it generates to .gitignore.",
  });
}

function succeeded({ exitCode, output }: CallResult, failure: string): Buffer {
  if (exitCode === 0) return output;
  throw new PromoteError("checkout_failed", `${failure}: ${output.toString().trim()}`);
}
