import { basename, join } from "node:path";
import {
  type CommandPath,
  pathsInArguments,
  pathsInCommand,
} from "../../../core/claude/command-paths.ts";
import { shellQuote } from "../../../core/shell-quote.ts";
import { claudePathsInCode } from "../claude-paths.ts";
import type { SourceFile } from "../collector.ts";
import { isDebris } from "../debris.ts";
import { isWithin, portablePath, statOf } from "../disk.ts";
import { isDesktopPath, namesThisMachine } from "../laptop-paths.ts";
import { displayPath, type Locations } from "../locations.ts";
import { isScriptName } from "../neighbours.ts";
import type { Component, Components } from "./components.ts";
import { warnOfEnvFiles, warnOfPackages, warnOfSubfolder } from "./left-behind.ts";
import { isShellScript, requiredPrograms } from "./required-programs.ts";
import type { Place } from "./scripts.ts";

/** A line of shell, or a program with its arguments. */
export type Invocation = string | string[];

const WINDOWS_PATH = /(^|[\s"'=])[A-Z]:[\\/]+\w/;

export function pathsOf(invocation: Invocation): CommandPath[] {
  return typeof invocation === "string" ? pathsInCommand(invocation) : pathsInArguments(invocation);
}

export function asShell(invocation: Invocation): string {
  return typeof invocation === "string" ? invocation : invocation.map(shellQuote).join(" ");
}

/** The script that it runs and that the user denied, if there is one. */
export function deniedScript(invocation: Invocation, owner: Component, { scripts }: Components) {
  return pathsOf(invocation)
    .flatMap((path) => (path.use === "run" && scripts.locate(path, owner)) || [])
    .find((place) => scripts.isDenied(place))?.origin;
}

/** Carries the files of a hook's or a server's command, and notes what it needs or cannot have. */
export function carryInvocation(
  invocation: Invocation,
  owner: Component,
  components: Components,
): SourceFile[] {
  const { locations } = components.collector;
  const paths = pathsOf(invocation);
  const usesOf = ({ root, rest }: CommandPath) =>
    new Set(paths.filter((path) => path.root === root && path.rest === rest).map(({ use }) => use));
  const before = components.obstacles.length;
  const files = paths.flatMap((path) => {
    const uses = usesOf(path);
    if (isOnLaptopOnly(path, locations)) reportLaptopPath(path, uses, owner, components);
    else if (!uses.has("written"))
      return carryPath(
        { ...path, command: asShell(invocation), isOptional: uses.has("tested") },
        owner,
        components,
      );
    return [];
  });
  files.push(...carryCalledScripts(files, owner, components));
  // Such as one within the code of `python -c`.
  const isHidden = components.obstacles.length === before && !paths.some(isTestedAbsolute);
  const text = [invocation].flat().join(" ");
  if (isHidden && (namesThisMachine(text, locations) || WINDOWS_PATH.test(text))) {
    components.refuse(owner, {
      problem: "names a folder of this machine",
      remedy: portablePaths(owner),
    });
  }
  for (const file of owner.plugin ? [] : files) refuseOwnPaths(file, owner, components);
  components.requirePrograms(owner, requiredPrograms(asShell(invocation), files));
  warnOfEnvFiles(asShell(invocation), files, owner, components.collector);
  warnOfSubfolder(asShell(invocation), files, owner, components.collector);
  for (const path of [...paths.filter(mayBeRecord), ...files.flatMap(pathsUnderClaude)])
    components.scripts.keepFolderOf(path, owner.origin);
  return files;
}

/** A hook is often a few lines of shell that hand over to a script elsewhere in the project. */
function carryCalledScripts(files: SourceFile[], owner: Component, { scripts }: Components) {
  const all = new Set(owner.plugin ? [] : files);
  // The set grows while it is read.
  for (const file of all) {
    const paths = isShellScript(file) ? pathsInCommand(file.data.toString()) : [];
    const places = paths
      .filter(({ root, rest, use }) => root === "project" && use === "run" && isScriptName(rest))
      .flatMap((path) => scripts.locate(path, owner) ?? [])
      .filter((place) => !place.isInClaudeFolder && statOf(place.origin)?.isFile());
    for (const called of places.flatMap((place) => scripts.carry(place, ""))) all.add(called);
  }
  return [...all].filter((file) => !files.includes(file));
}

function mayBeRecord({ root, rest, use }: CommandPath): boolean {
  return use === "written" || (use === "named" && (root === "user" || rest.startsWith(".claude/")));
}

function pathsUnderClaude({ data, executable, path }: SourceFile) {
  if (!executable && !isScriptName(path)) return [];
  return claudePathsInCode(data).map(({ scope, readings }) => ({
    root: scope,
    rest: (scope === "project" ? ".claude/" : "") + readings.at(-1),
  }));
}

export function portablePaths(owner: Component): string {
  return `Keep the file in the project or in ~/.claude, and start its path with ${projectFor(owner)} or \${HOME}/.claude. Name a program without its folder.`;
}

/** Claude Code has no such variable yet when it expands the definition of a server outside a plugin. */
function projectFor({ name, plugin }: Component): string {
  return name.startsWith("mcp/") && !plugin
    ? `\${CLAUDE_PROJECT_DIR:-.}`
    : `\${CLAUDE_PROJECT_DIR}`;
}

/** A script may hold any path as a pattern, so only one that exists here counts. */
function refuseOwnPaths(file: SourceFile, owner: Component, components: Components): void {
  const { locations } = components.collector;
  if (!file.executable && !isScriptName(file.path)) return;
  const code = file.data.toString().replace(/^[ \t]*(#(?!!)|\/\/).*/gm, "");
  const path = code
    .match(/(?<![\w./}])\/[\w.@/-]{2,200}/g)
    ?.find((each) => namesThisMachine(each, locations) && statOf(each));
  if (!path) return;
  const problem = `names ${path} in ${displayPath(locations, file.origin)}, and a pod does not have it`;
  components.refuse(owner, { problem, remedy: portablePaths(owner) });
}

function isTestedAbsolute({ root, use }: CommandPath): boolean {
  return root === "absolute" && use === "tested";
}

/** A path with the command that names it. It is optional if the command looks for it first. */
type PathInCommand = CommandPath & { command: string; isOptional: boolean };

function carryPath(path: PathInCommand, owner: Component, all: Components) {
  const { command, isOptional } = path;
  const place = all.scripts.locate(path, owner);
  const isRun = path.use === "run";
  if (!place || !(isRun || place.isInClaudeFolder)) return [];
  const isPresent = statOf(place.origin) !== undefined;
  const files = isPresent ? all.scripts.carry(place, isRun ? command : undefined) : [];
  if (isRun && files.length > 0) warnOfPackages(place, files, owner, all.collector);
  if (!isRun || path.rest === "" || files.length > 0 || (isOptional && !isPresent)) return files;
  reportMissing(path, place, owner, all);
  return files;
}

function reportMissing(path: CommandPath, place: Place, owner: Component, all: Components): void {
  const shown = (path.root === "user" ? "~/.claude/" : "") + path.rest;
  const isPresent = statOf(place.origin) !== undefined;
  const isInstalled = path.rest.split("/").some(isDebris);
  if (path.root === "project" && !place.isInClaudeFolder && (isInstalled || !isPresent)) {
    const detail = `${owner.name} runs it, so a leaf's checkout must have it`;
    const { origin } = owner;
    all.collector.warnings.push({ code: "missing_sibling", subject: shown, origin, detail });
  } else if (isPresent) {
    all.refuse(owner, {
      problem: `runs ${shown}, which is an installed package, a link that leaves its folder, or outside --scope`,
      remedy: "Keep the script itself in the project, or run the package with npx or uvx.",
    });
  } else {
    const remedy = "Correct the path.";
    all.refuse(owner, { problem: `runs ${shown}, which does not exist`, remedy });
  }
}

function isOnLaptopOnly({ root, rest, use }: CommandPath, locations: Locations): boolean {
  if (root === "absolute") {
    const isReal = () => use !== "named" || rest.split("/").length > 2;
    return namesThisMachine(`/${rest}`, locations) || (isDesktopPath(`/${rest}`) && isReal());
  }
  if (/^\.\.(\/|$)/.test(rest)) return use === "run";
  if (root !== "home" || rest === "") return false;
  // A leaf has a home of its own to write in, and it starts empty.
  if (use === "written") return false;
  return use === "run" || statOf(join(locations.home, rest)) !== undefined;
}

function reportLaptopPath(
  path: CommandPath,
  uses: Set<CommandPath["use"]>,
  owner: Component,
  components: Components,
): void {
  const subject = ({ absolute: "/", home: "~/" }[path.root as string] ?? "") + path.rest;
  if (uses.has("tested") || (path.root === "home" && uses.has("written"))) {
    const detail = `${owner.name} will not find it in a leaf`;
    if (path.use === "tested")
      components.collector.warnings.push({
        code: "laptop_path",
        subject,
        origin: owner.origin,
        detail,
      });
    return;
  }
  const better = portableSpelling(subject, path, owner, components.collector.locations);
  components.refuse(owner, {
    problem: `names ${subject}, which a pod does not have`,
    remedy: better ? `Write ${better} in its place.` : portablePaths(owner),
  });
}

function portableSpelling(
  path: string,
  { use }: CommandPath,
  owner: Component,
  { configDir, workDir }: Locations,
) {
  if (isWithin(configDir, path)) return `\${HOME}/.claude/${portablePath(configDir, path)}`;
  if (isWithin(workDir, path)) return join(projectFor(owner), portablePath(workDir, path));
  return use === "run" && /\/bin\/[\w-]+$/.test(path) && !path.startsWith("~/bin/")
    ? `${basename(path)}, which the pool must then have,`
    : undefined;
}
