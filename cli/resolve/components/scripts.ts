import { dirname, join } from "node:path";
import { FOLDER_MARK, pathProblem } from "../../../core/bundle/paths.ts";
import type { CommandPath } from "../../../core/claude/command-paths.ts";
import { type ClaudeFolder, folderOfRecords, holdsMaterial, isState } from "../claude-paths.ts";
import type { Candidate, Collector, SourceFile } from "../collector.ts";
import { isDebris } from "../debris.ts";
import { ancestorsOf, entriesOf, isWithin, portablePath, realPathOf, statOf } from "../disk.ts";
import { leadsToState, linkTargets } from "../named-files.ts";
import { isScriptName, Neighbours } from "../neighbours.ts";
import type { Plugin } from "../plugins.ts";

/** Where a command's path is on this machine, and where it goes in the bundle. */
export interface Place {
  origin: string;
  /** The `.claude` that holds it, or else the project's or the plugin's folder. */
  root: ClaudeFolder;
  /** The folder of the bundle that stands for `root`. */
  inBundle: string;
  isInClaudeFolder: boolean;
}

const PACKAGE_FILES = ["package.json", "pyproject.toml"];
/** How a dispatcher lists the scripts beside it: with a glob in shell, or with a call in other code. */
const LISTS_FOLDER = [
  /(\$\{?\w*DIR\}?|\)|\})"?(\/[^\s/$]{0,40}\$[^\s/]{1,40})?\/([\w-]{0,40})\*/,
  /(__file__|hooks?_?dir)[\w.()]{0,40}\.(r?glob|iterdir)\(/i,
  /(readdir(Sync)?|listdir|scandir|glob|iter_modules)\(.{0,60}(__file__|__dirname|import\.meta|hooks?_?dir)/i,
];

/** Carries the files that hooks and servers run or read, with what those need from around them. */
export class Scripts {
  readonly #collector: Collector;
  readonly #withMemory: boolean;
  readonly #neighbours = new Neighbours();

  constructor(collector: Collector, withMemory: boolean) {
    this.#collector = collector;
    this.#withMemory = withMemory;
  }

  /** Gives nothing for a path that no bundle can hold. */
  locate(
    { root, rest }: CommandPath,
    { plugin }: { plugin?: Pick<Plugin, "name" | "dir"> },
  ): Place | undefined {
    const { configDir, workDir, repository } = this.#collector.locations;
    const place = (scope: ClaudeFolder["scope"], dir: string, inBundle: string, path = rest) => {
      const isInClaudeFolder = /^files\/user$|\.claude$/.test(inBundle);
      return { origin: join(dir, path), root: { scope, dir }, inBundle, isInClaudeFolder };
    };
    if (/^\.\.(\/|$)/.test(rest)) return undefined;
    if (root === "user") return place("user", configDir, "files/user");
    if (root === "plugin") return plugin && place("project", plugin.dir, `plugins/${plugin.name}`);
    if (root !== "project") return undefined;
    const project = [workDir, repository].find((dir) => statOf(join(dir, rest))) ?? workDir;
    return /^\.claude(\/|$)/.test(rest)
      ? place("project", join(project, ".claude"), "files/project/.claude", `.${rest.slice(7)}`)
      : place("project", project, "files/project");
  }

  isDenied(place: Place): boolean {
    return this.#collector.isDenied(candidateAt(place, place.origin));
  }

  /**
   * Gives the files that travel for a path, and none if it cannot. `command` is set for a script that
   * is run, and may name the next script for it.
   */
  carry(place: Place, command?: string): SourceFile[] {
    const isRun = command !== undefined;
    const files: SourceFile[] = [];
    const visited = new Set<string>();
    // The queue grows while it is read.
    const queue = [place.origin];
    for (const origin of queue) {
      const isFolder = statOf(origin)?.isDirectory();
      // By its real path, a folder cannot be entered again through a link to itself.
      const identity = isFolder ? realPathOf(origin) : origin;
      if (visited.has(identity)) continue;
      visited.add(identity);
      if (
        !isWanted(place, origin) ||
        !this.#admits(place, origin, isRun && origin === place.origin)
      )
        continue;
      if (isFolder) queue.push(...this.#contentsOf(place, origin, isRun));
      else queue.push(...this.#add(place, origin, files, command));
    }
    return files;
  }

  /**
   * Has a leaf make the folder in which a hook keeps its log. Without it the hook would fail, and one
   * that runs before each tool call would refuse them all. Only the path's text decides, so that a
   * fresh clone gives the same digest.
   */
  keepFolderOf({ root, rest }: Pick<CommandPath, "root" | "rest">, origin: string): void {
    const folder = folderOfRecords(rest);
    if (!folder || (root !== "user" && root !== "project") || folder === ".claude") return;
    const path = `files/${root}/${folder}/${FOLDER_MARK}`;
    if (this.#collector.files.has(path) || pathProblem(path)) return;
    const data = Buffer.alloc(0);
    this.#collector.keep({ path, data, origin, executable: false, personal: false });
  }

  /** Gives the neighbours that the file needs. */
  #add(place: Place, origin: string, files: SourceFile[], command = ""): string[] {
    const path = `${place.inBundle}/${portablePath(place.root.dir, origin)}`;
    const file = this.#collector.addFile(candidateAt(place, origin), path);
    if (!file) return [];
    files.push(file);
    // A plugin travels whole in any case.
    if (place.inBundle.startsWith("plugins/"))
      return origin === place.origin ? shellBeside(file) : [];
    if (!file.executable && !isScriptName(origin)) return [];
    const isFirst = origin === place.origin;
    const listsFolder = LISTS_FOLDER.some((pattern) => pattern.test(file.data.toString()));
    return [
      ...packageFileOf(origin, place),
      ...this.#neighbours.of(file, place.root, isFirst ? command : ""),
      ...(listsFolder && place.isInClaudeFolder ? [dirname(origin)] : []),
    ];
  }

  #contentsOf(place: Place, dir: string, isRun: boolean): string[] {
    const rest = portablePath(place.root.dir, dir);
    const isCode =
      /^hooks(\/|$)/.test(rest) ||
      holdsMaterial(rest) ||
      PACKAGE_FILES.some((name) => statOf(join(dir, name)));
    if (rest === "") return [];
    if (isRun || isCode || dir !== place.origin)
      return entriesOf(dir).map(({ name }) => join(dir, name));
    return this.#collector.drop(candidateAt(place, dir), "whole_folder") ?? [];
  }

  #admits(place: Place, origin: string, isRun: boolean): boolean {
    const { root, inBundle } = place;
    const collector = this.#collector;
    const candidate = candidateAt(place, origin);
    const rest = portablePath(root.dir, origin);
    const real = realPathOf(origin);
    const isPlugins = inBundle.startsWith("plugins/");
    const targets = isPlugins ? [root.dir] : linkTargets(rest, root, collector.locations);
    const mayBeState = !isRun && !isPlugins && !isScriptName(origin);
    const user: ClaudeFolder = { scope: "user", dir: collector.locations.configDir };
    // What these hold travels, or is listed, key by key.
    if (/^(settings(\.local)?|\.mcp)\.json$/.test(rest)) return false;
    if (
      rest.split("/").some(isDebris) ||
      (mayBeState &&
        (isState(root.scope, rest) ||
          isState("project", rest.replace(/^hooks\//, "")) ||
          leadsToState(real, [root, user])))
    ) {
      // As a part, so that a pattern which matches this name does not also deny the whole file.
      collector.dropOnce({ ...candidate, part: "" }, "local_debris");
    } else if (!this.#withMemory && place.isInClaudeFolder && /^memory(\/|$)/.test(rest)) {
      collector.dropOnce(candidate, "user_denied");
    } else if (!targets.some((dir) => isWithin(dir, real))) {
      collector.drop(candidate, "unsafe_path", "is a link that leaves its source tree");
    } else {
      return collector.admits(candidate);
    }
    return false;
  }
}

/**
 * A script in the project proper also names the files that it works on. Those must stay the
 * checkout's, since a leaf puts what travels in their place.
 */
function isWanted(
  { origin: first, root, isInClaudeFolder, inBundle }: Place,
  origin: string,
): boolean {
  if (isInClaudeFolder || inBundle.startsWith("plugins/") || isWithin(first, origin)) return true;
  const home = dirname(first);
  if (home !== root.dir && isWithin(home, origin)) return true;
  const isHelper =
    dirname(origin) === home || holdsMaterial(portablePath(root.dir, dirname(origin)));
  return isScriptName(origin) && isHelper;
}

/** The nearest one says what a script may import, and to Node whether it is a module. */
function packageFileOf(origin: string, { root }: Place): string[] {
  if (!/\.(py|[cm]?[jt]s)$/.test(origin)) return [];
  const name = origin.endsWith(".py") ? "pyproject.toml" : "package.json";
  return ancestorsOf(dirname(origin))
    .filter((dir) => isWithin(root.dir, dir))
    .map((dir) => join(dir, name))
    .filter((path) => statOf(path))
    .slice(0, 1);
}

/** What a script may source, for the functions that it defines. */
function shellBeside({ origin, data }: SourceFile): string[] {
  const dir = dirname(origin);
  return entriesOf(dir)
    .filter(({ name }) => name.endsWith(".sh") && data.includes(name))
    .map(({ name }) => join(dir, name));
}

function candidateAt({ root, inBundle }: Place, origin: string): Candidate {
  const rest = portablePath(root.dir, origin);
  const name = `${inBundle.replace(/^files\//, "")}/${rest}`;
  const key = inBundle.startsWith("plugins/") ? name : rest;
  return { kind: "file", origin, key, name, personal: rest.includes(".local.") };
}
