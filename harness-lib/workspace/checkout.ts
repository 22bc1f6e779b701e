import { posix } from "node:path";
import { digestOf, shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { CallOptions } from "../../core/sandbox/channel.ts";
import type { Workspace } from "./workspace.ts";

/** The leaf's own time limit comes first. */
export const GIT_TIMEOUT_MS = 24 * 60 * 60_000;
/** For all the mirrors of a pod together. */
const MIRROR_LIMITS = { count: 4, kib: 2 * 1024 * 1024 };

/** Fills the working directory, and gives the commit. */
export async function checkOut(
  workspace: Workspace,
  { repoUrl, ref = "HEAD", mirrorKey = "" }: { repoUrl: string; ref?: string; mirrorKey?: string },
  limits = MIRROR_LIMITS,
): Promise<string> {
  const mirror = `${posix.dirname(workspace.dir)}/.mirrors/${shortDigest(digestOf(repoUrl))}`;
  const mirroring = [mirror, mirrorKey, String(limits.count), String(limits.kib)];
  const argv = ["leaf_checkout", workspace.dir, repoUrl, ref, ...mirroring];
  const output = await callGit(workspace, argv, `Cannot check out ${ref} of ${repoUrl}`);
  return output.toString().trim().split("\n").at(-1) ?? "";
}

/** Calls one of the functions of git.sh, and gives its output. */
export async function callGit(
  workspace: Workspace,
  argv: string[],
  failure: string,
  options?: CallOptions,
): Promise<Buffer> {
  const { exitCode, output } = await workspace.call(argv, {
    timeoutMs: GIT_TIMEOUT_MS,
    ...options,
  });
  if (exitCode === 0) return output;
  throw new PromoteError("checkout_failed", `${failure}: ${output.toString().trim()}`);
}
