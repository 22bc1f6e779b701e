import { spawnSync } from "node:child_process";
import { resolve } from "node:path";

const DEBRIS = [
  /^\.(git|hg|svn|jj)$/,
  /^(node_modules|\.?venv|\.tox|__pycache__|\.(pytest|mypy|ruff)_cache|\.ipynb_checkpoints)$/,
  /^(\.DS_Store|Thumbs\.db|desktop\.ini|\.coverage|\.idea|nohup\.out|npm-debug\.log)$/,
  /^\._|^\.#|~$|\.(py[co]|sw[op]|egg-info)$|:Zone\.Identifier$/,
  /^\.env(rc|\..*)?$(?<!\.(example|sample|template|dist))/i,
  /^(\.credentials\.json|\.claude\.json|settings\.local\.json|\.mcp\.json|\.netrc|promote\.deny)$/,
];

/** Whether a file's or folder's name shows that it belongs to this machine, not to a skill. */
export function isDebris(name: string): boolean {
  return DEBRIS.some((pattern) => pattern.test(name));
}

/** The files and folders that the repository ignores, which a teammate's checkout would lack. */
export function gitIgnored(repository: string): Set<string> {
  const args = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
  const { stdout, status } = spawnSync("git", args, {
    cwd: repository,
    encoding: "utf8",
    maxBuffer: Number.POSITIVE_INFINITY,
  });
  // Without git or a repository, as in an exported tree, nothing is ignored.
  const paths = status === 0 ? stdout.split("\0").filter(Boolean) : [];
  return new Set(paths.map((path) => resolve(repository, path)));
}
