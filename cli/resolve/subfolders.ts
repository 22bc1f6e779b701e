import { spawnSync } from "node:child_process";
import { type Dirent, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { comparePaths } from "../../core/bundle/paths.ts";
import { isDebris } from "./debris.ts";
import { isWithin, polled, statOf } from "./disk.ts";
import type { Locations } from "./locations.ts";

const MARKERS = ["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude"];
/** People have git ignore these, and Claude Code loads them all the same. */
const NEVER_IGNORED = [...MARKERS, "**/.claude/skills", "**/.claude/rules"];
const MARKED = /^(.+?)\/(?:\.claude(?:\/.*)?|CLAUDE(?:\.local)?\.md|AGENTS\.md)$/s;
export const MAX_WALKED = 20_000;

export interface Subfolders {
  /** Those that have instructions or a .claude of their own, each before the ones inside it. */
  dirs: string[];
  /** False if there were too many folders to look in all. */
  isComplete: boolean;
}

/**
 * The folders below the project whose configuration Claude Code loads after a read there. Those that
 * git ignores, and other repositories, are not searched: a leaf's checkout does not have them.
 */
export const findSubfolders = polled((locations: Locations): Subfolders => {
  const { workDir, repository, home, configDir } = locations;
  // What lies below a home is other projects.
  if (isWithin(workDir, home)) return { dirs: [], isComplete: true };
  const listed = existsSync(join(repository, ".git")) ? askGit(workDir) : undefined;
  const { paths, isComplete } = listed ? { paths: listed, isComplete: true } : walk(workDir);
  const folders = new Set(paths.flatMap((path) => MARKED.exec(path)?.[1] ?? []));
  const dirs = [...folders]
    .filter((folder) => !folder.split("/").some(isSkipped))
    .sort(comparePaths)
    .map((folder) => join(workDir, folder))
    .filter((dir) => !isWithin(configDir, dir) && join(dir, ".claude") !== configDir);
  return { dirs, isComplete };
});

/** The submodules with configuration at their top, which Claude Code would load after a read there. */
export function configuredSubmodules({ repository, workDir }: Locations): string[] {
  const file = join(repository, ".gitmodules");
  if (!statOf(file)?.isFile()) return [];
  const args = ["config", "-z", "--file", file, "--get-regexp", "^submodule\\..*\\.path$"];
  const settings = spawnSync("git", args, { encoding: "utf8" }).stdout?.split("\0") ?? [];
  return settings
    .filter(Boolean)
    .map((setting) => join(repository, setting.slice(setting.indexOf("\n") + 1)))
    .filter((dir) => isWithin(workDir, dir) && MARKERS.some((name) => statOf(join(dir, name))));
}

function isSkipped(name: string): boolean {
  return name === ".claude" || name === ".promote" || isDebris(name);
}

/** Git knows what to skip, and lists a large tree several times faster than we could walk it. */
function askGit(cwd: string): string[] | undefined {
  const args = [
    ...["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--exclude=node_modules"],
    ...NEVER_IGNORED.map((pattern) => `--exclude=!${pattern}`),
    ...["--", "*/CLAUDE*.md", "*/AGENTS.md", "*/.claude*"],
  ];
  const maxBuffer = Number.POSITIVE_INFINITY;
  const { status, stdout } = spawnSync("git", args, { cwd, encoding: "utf8", maxBuffer });
  return status === 0 ? stdout.split("\0") : undefined;
}

/** For a project without git. The nearest folders come first. */
function walk(root: string): { paths: string[]; isComplete: boolean } {
  const paths: string[] = [];
  const queue = [""];
  for (const [index, folder] of queue.entries()) {
    if (index === MAX_WALKED) return { paths, isComplete: false };
    const entries = listOrNothing(join(root, folder));
    if (folder && entries.some(({ name }) => name === ".git")) continue;
    for (const entry of entries) {
      const path = folder + entry.name;
      if (MARKERS.includes(entry.name)) paths.push(path);
      else if (entry.isDirectory() && !isSkipped(entry.name)) queue.push(`${path}/`);
    }
  }
  return { paths, isComplete: true };
}

/** Claude Code cannot read in a folder that is closed to its user either. */
function listOrNothing(dir: string): Dirent[] {
  try {
    return readdirSync(dir, { withFileTypes: true });
  } catch {
    return [];
  }
}
