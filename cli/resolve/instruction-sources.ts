import { lstatSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Collector } from "./collector.ts";
import { ancestorsOf, isWithin, readText, realPathOf, statOf } from "./disk.ts";
import { markdownFiles } from "./markdown-files.ts";

const CLAUDE_FILES = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const AGENTS_FILES = ["AGENTS.md", ".claude/AGENTS.md"];

export interface Source {
  origin: string;
  /** The user's files may import from anywhere. */
  isUsers: boolean;
  isRule?: boolean;
  /** Set for AGENTS.md and its imports. */
  isFallback?: boolean;
  /** The folder below the project in which a read makes it load. */
  subfolder?: string;
  hops?: number;
}

/** The instruction files that Claude Code finds by itself, in the order in which it loads them. */
export function instructionSources(collector: Collector, subfolders: string[]): Source[] {
  const { locations, repositoryOnly } = collector;
  const { configDir, workDir, repository } = locations;
  const dirs = ancestorsOf(workDir)
    .filter((dir) => !repositoryOnly || isWithin(repository, dir))
    .reverse();
  const isUserScope = (dir: string) => realPathOf(join(dir, ".claude")) === configDir;
  const own = (dir: string, names: string[]) =>
    filesIn(
      dir,
      names.filter((name) => !(name.startsWith(".claude") && isUserScope(dir))),
    ).filter(({ origin }) => !repositoryOnly || basename(origin) !== "CLAUDE.local.md");
  const hasClaudeFile = (dir: string) =>
    own(dir, CLAUDE_FILES).some(
      ({ origin }) => statOf(origin)?.isFile() && readText(origin).trim(),
    );
  const projectHasClaudeFile = dirs.some(hasClaudeFile);
  const sourcesIn = (dir: string): Source[] => [
    ...own(dir, CLAUDE_FILES.slice(0, 2)),
    ...(isUserScope(dir) ? [] : rulesIn(join(dir, ".claude"))),
    ...own(dir, CLAUDE_FILES.slice(2)),
    ...(projectHasClaudeFile || hasClaudeFile(dir)
      ? []
      : own(dir, AGENTS_FILES).map((file) => ({ ...file, isFallback: true }))),
  ];
  return [
    ...(repositoryOnly
      ? []
      : [...filesIn(configDir, ["CLAUDE.md"], true), ...rulesIn(configDir, true)]),
    ...dirs.flatMap(sourcesIn),
    ...subfolders.flatMap((subfolder) =>
      sourcesIn(subfolder).map((source) => ({ ...source, subfolder })),
    ),
  ];
}

function filesIn(dir: string, names: string[], isUsers = false): Source[] {
  return names
    .map((name) => ({ origin: join(dir, name), isUsers }))
    .filter(({ origin }) => isPresent(origin));
}

function rulesIn(dir: string, isUsers = false): Source[] {
  return markdownFiles(join(dir, "rules")).map((origin) => ({ origin, isUsers, isRule: true }));
}

/** A broken link is present, so that it is reported. */
function isPresent(path: string): boolean {
  const isLink = () => lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
  return Boolean(statOf(dirname(path))?.isDirectory() && (statOf(path)?.isFile() || isLink()));
}
