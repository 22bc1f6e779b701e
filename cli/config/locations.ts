import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { PromoteError } from "../../core/error.ts";

export interface Locations {
  /** The user scope: CLAUDE_CONFIG_DIR, or ~/.claude. */
  configDir: string;
  /** The git root, or the given folder outside a repository. */
  projectRoot: string;
  memoryDir: string;
  lockfile: string;
}

export function locate(project = "."): Locations {
  if (!statSync(project, { throwIfNoEntry: false })?.isDirectory()) {
    throw new PromoteError("usage", `The project ${project} is not a folder.`, {
      hint: "Check --project.",
    });
  }
  const start = realpathSync(project);
  const projectRoot = gitRoot(start) ?? start;
  const configDir = resolve(process.env.CLAUDE_CONFIG_DIR || join(homedir(), ".claude"));
  const slug = mainCheckout(projectRoot).replace(/[^A-Za-z0-9]/g, "-");
  return {
    configDir,
    projectRoot,
    memoryDir: join(configDir, "projects", slug, "memory"),
    lockfile: join(projectRoot, ".claude", "promoted.lock.json"),
  };
}

function gitRoot(dir: string): string | undefined {
  if (existsSync(join(dir, ".git"))) return dir;
  return dirname(dir) === dir ? undefined : gitRoot(dirname(dir));
}

/** Worktrees share the memory of the checkout that they were made from. */
function mainCheckout(root: string): string {
  const dotGit = join(root, ".git");
  if (!statSync(dotGit, { throwIfNoEntry: false })?.isFile()) return root;
  const main = /^gitdir: (.*)\/\.git\/worktrees\//.exec(readFileSync(dotGit, "utf8"))?.[1];
  return main ? resolve(root, main) : root;
}
