import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { PromoteError } from "../../core/error.ts";

/** The files and folders that the repository ignores, which a teammate's checkout would lack. */
export function gitIgnored(repository: string): Set<string> {
  const args = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
  const { stdout, stderr, status, error } = spawnSync("git", args, {
    cwd: repository,
    encoding: "utf8",
    maxBuffer: Number.POSITIVE_INFINITY,
  });
  if (status === 0) {
    const paths = stdout.split("\0").filter(Boolean);
    return new Set(paths.map((path) => resolve(repository, path)));
  }
  // An exported tree holds only what was committed.
  if (!existsSync(join(repository, ".git"))) return new Set();
  throw new PromoteError(
    "unreadable_file",
    `Cannot ask git which files ${repository} ignores: ${error?.message ?? stderr.trim()}`,
    { hint: "Install git, and make `git status` work in this folder." },
  );
}
