import { dirname, join, resolve } from "node:path";
import { isShared } from "../../core/bundle/paths.ts";
import { gitRootOf } from "../../core/git-root.ts";
import { factsOf } from "../preflight/examine.ts";
import { type ClaudeFolder, holdsMaterial, isState } from "./claude-paths.ts";
import type { Candidate, Collector, SourceFile } from "./collector.ts";
import { entriesOf, isWithin, portablePath, realPathOf, statOf } from "./disk.ts";
import type { Locations } from "./locations.ts";
import { isScriptName, Neighbours } from "./neighbours.ts";
import { isSkillFolder } from "./skills.ts";

/** Text that names one of these talks about Claude Code. It does not need all that they hold. */
const STANDARD_FOLDERS = /^(|skills|commands|agents|rules|hooks|workflows|output-styles)$/;

export interface NamedFile {
  file: SourceFile;
  namedBy: SourceFile;
}

/**
 * Adds the files that commands, agents and skills name under a `.claude`, and what those name in
 * turn. Gives each with the file at the start of that chain.
 */
export function collectNamedFiles(collector: Collector, withMemory: boolean): NamedFile[] {
  const search = new Search(collector, withMemory);
  for (const file of [...collector.files.values()])
    if (isShared(file.path)) search.follow(file, file);
  const neighbours = new Neighbours();
  // The queue grows while it is read.
  for (const { file, root, namedBy } of search.found) {
    search.follow(file, namedBy);
    for (const origin of neighbours.of(file, root)) search.add(origin, root, namedBy);
  }
  return search.found;
}

class Search {
  readonly found: (NamedFile & { root: ClaudeFolder })[] = [];
  readonly #collector: Collector;
  readonly #withMemory: boolean;
  readonly #roots: ClaudeFolder[];
  readonly #visited = new Set<string>();

  constructor(collector: Collector, withMemory: boolean) {
    const { configDir, workDir, projectDirs, repository } = collector.locations;
    const projects = projectDirs.filter(
      (dir) => isWithin(repository, dir) && isWithin(dir, workDir),
    );
    this.#collector = collector;
    this.#withMemory = withMemory;
    this.#roots = projects.map((dir) => ({ scope: "project", dir: join(dir, ".claude") }));
    if (!collector.repositoryOnly) this.#roots.push({ scope: "user", dir: configDir });
  }

  follow(file: SourceFile, namedBy: SourceFile): void {
    const facts = factsOf(file, this.#collector.locations.home);
    // A hook that misses its file of rules lets everything pass, and nobody is told.
    const mayBeHook = this.#collector.runtime === "claude" && isScriptName(file.path);
    const paths = mayBeHook ? facts.claudePathsInCode : facts.claudePaths;
    for (const { scope, readings } of paths ?? []) {
      const target = this.#roots
        .filter((root) => root.scope === scope)
        .flatMap((root) =>
          readings.map((rest) => ({ root, origin: resolve(root.dir, `./${rest}`) })),
        )
        .find(({ root, origin }) => isWithin(root.dir, origin) && statOf(origin));
      if (target) this.add(target.origin, target.root, namedBy);
    }
  }

  add(origin: string, root: ClaudeFolder, namedBy: SourceFile): void {
    const rest = portablePath(root.dir, origin);
    const real = realPathOf(origin);
    const isFolder = statOf(origin)?.isDirectory();
    // By its real path, a folder cannot be entered again through a link to itself.
    const identity = isFolder ? real : origin;
    if (this.#visited.has(identity) || STANDARD_FOLDERS.test(rest)) return;
    this.#visited.add(identity);
    // What these hold travels, or is listed, key by key.
    if (/^settings(\.local)?\.json$/.test(rest)) return;
    // A skill travels, or stays behind, on its own account.
    if (rest.startsWith("skills/") && isSkillFolder(join(root.dir, ...rest.split("/", 2)))) return;

    const name = root.scope === "user" ? `user/${rest}` : `project/.claude/${rest}`;
    const personal = !this.#collector.repositoryOnly && rest.includes(".local.");
    const candidate: Candidate = { kind: "file", origin, key: rest, name, personal };
    if (!this.#admits(candidate, real, root)) return;
    if (!isFolder) this.#addFile(candidate, `context/${name}`, root, namedBy);
    else if (!holdsMaterial(rest)) this.#collector.drop(candidate, "whole_folder");
    else for (const entry of entriesOf(origin)) this.add(join(origin, entry.name), root, namedBy);
  }

  #admits(candidate: Candidate, real: string, root: ClaudeFolder): boolean {
    const collector = this.#collector;
    const rest = candidate.key;
    if (isState(root.scope, rest) || leadsToState(real, this.#roots)) {
      // As a part, so that a pattern which matches this name does not also deny the rules in the file.
      collector.drop({ ...candidate, part: "" }, "local_debris");
    } else if (!this.#withMemory && /^memory(\/|$)/.test(rest)) {
      collector.drop(candidate, "user_denied");
    } else if (!linkTargets(rest, root, collector.locations).some((dir) => isWithin(dir, real))) {
      collector.drop(candidate, "unsafe_path", "is a link that leaves its source tree");
    } else {
      return collector.admits(candidate);
    }
    return false;
  }

  #addFile(candidate: Candidate, path: string, root: ClaudeFolder, namedBy: SourceFile): void {
    // A leaf has these in its ~/.claude already.
    const twins = [path, candidate.key, candidate.key.replace(/^commands\//, "prompts/")];
    const isThere = (twin: string) => this.#collector.files.get(twin)?.origin === candidate.origin;
    if (root.scope === "user" && twins.some(isThere)) return;
    const file = this.#collector.addFile(candidate, path);
    if (file) this.found.push({ file, root, namedBy });
  }
}

export function leadsToState(real: string, roots: ClaudeFolder[]): boolean {
  return roots.some(({ scope, dir }) => {
    const realRoot = realPathOf(dir);
    return isWithin(realRoot, real) && isState(scope, portablePath(realRoot, real));
  });
}

/** A repository may be a stranger's, so its links stay inside it. The user's may lead to their dotfiles. */
export function linkTargets(
  rest: string,
  { scope, dir }: ClaudeFolder,
  { repository, home }: Locations,
): string[] {
  if (scope === "project") return [repository];
  const top = realPathOf(join(dir, ...rest.split("/", 1)));
  const checkout = gitRootOf(dirname(realPathOf(join(dir, rest))));
  return [dir, top, checkout].filter(
    (path): path is string => path !== undefined && !isWithin(path, home),
  );
}
