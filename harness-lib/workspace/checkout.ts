import { posix } from "node:path";
import { PromoteError } from "../../core/error.ts";
import type { CallOptions } from "../../core/sandbox/channel.ts";
import type { Stock } from "./stock.ts";
import type { Workspace } from "./workspace.ts";

/** The leaf's own time limit comes first. */
export const GIT_TIMEOUT_MS = 24 * 60 * 60_000;

export interface CheckedOut {
  commit: string;
  /** Whether that is the last commit of the remote's default branch. */
  isDefault: boolean;
}

interface Source {
  repoUrl: string;
  ref?: string;
}

/** Fills the working directory. */
export function checkOut(workspace: Workspace, source: Source, stock: Stock): Promise<CheckedOut> {
  return stock.downloadOnce(
    () => clone(workspace, source, stock),
    (download) => workspace.waitFor(download),
  );
}

async function clone(
  workspace: Workspace,
  { repoUrl, ref = "HEAD" }: Source,
  stock: Stock,
): Promise<CheckedOut> {
  const root = posix.dirname(workspace.dir);
  const spare = stock.takeSpareTree() ? `${root}/.spare` : "";
  const { fingerprint, saving } = stock.entry("mirror", root);
  const argv = ["leaf_checkout", workspace.dir, repoUrl, ref, spare, fingerprint, ...saving];
  const output = String(await callGit(workspace, argv, `Cannot check out ${ref} of ${repoUrl}`));
  const [, saved = fingerprint] = /^saved (\w+)$/m.exec(output) ?? [];
  await stock.record({ mirror: saved === "nothing" ? undefined : saved || undefined });
  const [commit = "", ofDefaultBranch] = output.trim().split("\n").at(-1)?.split(" ") ?? [];
  return { commit, isDefault: commit === ofDefaultBranch };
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
