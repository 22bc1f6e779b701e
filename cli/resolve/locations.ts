import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { PromoteError } from "../../core/error.ts";
import { gitRootOf } from "../../core/git-root.ts";
import { ancestorsOf, isWithin, portablePath, readText, realPathOf, statOf } from "./disk.ts";

/** All are real paths. */
export interface Locations {
  home: string;
  /** The user scope: CLAUDE_CONFIG_DIR, the folder that `promote init` made, or ~/.claude. */
  configDir: string;
  /** Whether the user scope is the folder that `promote init` made. */
  isAuthoring: boolean;
  /** Where an organization's administrators put what every user's Claude Code loads. */
  managedDir: string;
  /** .claude.json, which holds the user's MCP servers and what they approved for each project. */
  stateFile: string;
  /** Where Claude Code is taken to run: the nearest folder that has configuration of its own. */
  workDir: string;
  /** The folders whose .claude gives skills, commands and agents, nearest first. */
  projectDirs: string[];
  /** The nearest folder with definitions or a lockfile of its own, or else the repository. */
  projectRoot: string;
  /** The git root, or the project outside a repository. */
  repository: string;
  /** Where Claude Code keeps this project's memory, unless a setting moves it. */
  memoryDir: string;
  lockfile: string;
}

const LOCKFILE = join(".claude", "promoted.lock.json");
export const AUTHORING_DIR = join(".promote", "claude");
/** Not .claude itself, which Claude Code makes wherever it is started, for its local settings. */
const PROJECT_MARKERS = [LOCKFILE, ".claude/skills", ".claude/commands", ".claude/agents"];
const MARKERS = [
  ...PROJECT_MARKERS,
  "CLAUDE.md",
  "CLAUDE.local.md",
  "AGENTS.md",
  ".claude/CLAUDE.md",
  ".claude/rules",
  ".claude/settings.json",
];
const MAX_SLUG = 200;
const MANAGED_DIRS: Record<string, string> = {
  darwin: "/Library/Application Support/ClaudeCode",
  win32: "C:\\Program Files\\ClaudeCode",
};

export function locate(project = ".", env = process.env): Locations {
  if (!statOf(project)?.isDirectory()) {
    throw new PromoteError("usage", `The project ${project} is not a folder.`, {
      hint: "Check --project.",
    });
  }
  const start = realPathOf(project);
  const home = realPathOf(env.HOME || homedir());
  const git = gitRootOf(start);
  const chain = ancestorsOf(start).filter(
    (dir) => isWithin(git ?? dir, dir) && !(isWithin(home, start) && isWithin(dir, home)),
  );
  // A home that is under git, for its dotfiles, does not make everything in it one project.
  const top = git && git !== home ? git : (chain.find(isPromoted) ?? start);
  const authoring = realPathOf(join(top, AUTHORING_DIR));
  // Otherwise a push from a plain shell would send all of ~/.claude in place of what was tested.
  const chosen = env.CLAUDE_CONFIG_DIR || (statOf(authoring) && authoring);
  const configDir = realPathOf(resolve(chosen || join(home, ".claude")));
  const own = chain.filter((dir) => isWithin(top, dir));
  const nearestWith = (names: string[]) =>
    own.find((dir) => names.some((name) => existsSync(join(dir, name)))) ?? top;
  const projectRoot = nearestWith(PROJECT_MARKERS);
  return {
    home,
    configDir,
    managedDir: resolve(
      env.PROMOTE_MANAGED_DIR || (MANAGED_DIRS[process.platform] ?? "/etc/claude-code"),
    ),
    stateFile: join(chosen ? configDir : home, ".claude.json"),
    isAuthoring: configDir === authoring,
    workDir: nearestWith(MARKERS),
    projectDirs: chain.filter((dir) => realPathOf(join(dir, ".claude")) !== configDir),
    projectRoot,
    repository: top,
    memoryDir: join(configDir, "projects", slugOf(git ? mainCheckout(git) : top), "memory"),
    lockfile: join(projectRoot, LOCKFILE),
  };
}

/** Without git, this is what keeps a push from a subfolder to the options that the project has. */
function isPromoted(dir: string): boolean {
  return [LOCKFILE, AUTHORING_DIR].some((name) => existsSync(join(dir, name)));
}

/** A path as its owner would type it. */
export function displayPath({ home, repository }: Locations, path: string): string {
  if (repository !== home && isWithin(repository, path)) return portablePath(repository, path);
  return isWithin(home, path) ? `~/${portablePath(home, path)}` : path;
}

/** Worktrees share the memory of the checkout that they were made from. */
function mainCheckout(root: string): string {
  const dotGit = join(root, ".git");
  if (!statOf(dotGit)?.isFile()) return root;
  const gitDir = resolve(root, readText(dotGit).replace("gitdir:", "").trim());
  const pointer = join(gitDir, "commondir");
  if (!statOf(pointer)) return root;
  const common = realPathOf(resolve(gitDir, readText(pointer).trim()));
  return basename(common) === ".git" ? dirname(common) : common;
}

function slugOf(root: string): string {
  const path = root.normalize();
  const slug = path.replace(/[^A-Za-z0-9]/g, "-");
  if (slug.length <= MAX_SLUG) return slug;
  const hash = path.split("").reduce((sum, unit) => (sum * 31 + unit.charCodeAt(0)) | 0, 0);
  return `${slug.slice(0, MAX_SLUG)}-${Math.abs(hash).toString(36)}`;
}
