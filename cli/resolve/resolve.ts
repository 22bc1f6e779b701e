import { dirname, join, resolve } from "node:path";
import { type Contents, type Definition, namedPaths } from "../../core/bundle/manifest.ts";
import { comparePaths } from "../../core/bundle/paths.ts";
import { PromoteError } from "../../core/error.ts";
import type { LockedOptions } from "../../core/lockfile.ts";
import type { MemoryOff } from "./agent-memory.ts";
import { collectAgents } from "./agents.ts";
import { createClaims } from "./classify.ts";
import { Collector, type SourceFile } from "./collector.ts";
import { collectCommands } from "./commands.ts";
import { DenyList } from "./deny.ts";
import { ancestorsOf, isWithin, portablePath, statOf } from "./disk.ts";
import { effortOfSettings } from "./effort.ts";
import { collectEvals, findEvals } from "./evals.ts";
import type { Dropped, Warning } from "./findings.ts";
import { collectInstructions } from "./instructions.ts";
import type { Locations } from "./locations.ts";
import { collectMemory } from "./memory.ts";
import { collectNamedFiles } from "./named-files.ts";
import { collectPermissionRules } from "./permissions.ts";
import { collectRestrictions } from "./restrictions.ts";
import { dropSavedWorkflows } from "./saved-workflows.ts";
import { findScopes, type Scope } from "./scopes.ts";
import { readSettings, type Settings } from "./settings.ts";
import { collectSharedFolders } from "./shared-folders.ts";
import { collectNestedSkills, collectSkills, reportStrays } from "./skills.ts";
import { configuredSubmodules, findSubfolders, MAX_WALKED } from "./subfolders.ts";
import { collectVariables } from "./variables.ts";

export interface Configuration {
  contents: Contents;
  files: SourceFile[];
  dropped: Dropped[];
  warnings: Warning[];
}

/** Finds what Claude Code would load for a project, and sorts it into what travels and what stays. */
export function resolveConfiguration(
  locations: Locations,
  options: LockedOptions,
  earlier: SourceFile[] = [],
): Configuration {
  const repositoryOnly = options.scope === "project";
  const deny = new DenyList(locations, options.deny ?? [], repositoryOnly);
  const collector = new Collector(locations, deny, repositoryOnly, earlier);
  const subfolders = subfoldersOf(collector, deny);
  const evals = findEvals(collector);
  const settings = readSettings(collector);
  const contents: Contents = {
    ...collectDefinitions(collector, settings, subfolders, options),
    memory: collectMemory(collector, settings, options),
    context: collectInstructions(collector, settings, subfolders),
    ...collectFragments(collector, options),
  };
  const namedFiles = collectNamedFiles(collector, options.memory !== false);
  if (namedFiles.length > 0) contents.namedFiles = namedFiles;
  // Settings alone are nothing to promote.
  if (collector.files.size > 0) {
    contents.effort = effortOfSettings(settings.effortLevel, collector);
    contents.env = collectVariables(settings.variables, collector);
    contents.restrictions = collectRestrictions(settings.byFile, collector);
    contents.evals = collectEvals(evals, collector);
  }
  Object.assign(contents, collectPermissionRules(collector, settings));
  const named = new Set(namedPaths(contents));
  collector.withdrawDenied((path) => named.has(path));
  return {
    contents,
    files: [...collector.files.values()],
    dropped: collector.dropped,
    warnings: [...collector.warnings, ...deny.unmatched()],
  };
}

function subfoldersOf(collector: Collector, deny: DenyList): string[] {
  const { dirs, isComplete } = findSubfolders(collector.locations);
  for (const dir of dirs) deny.addSubfolder(dir);
  if (!isComplete) {
    const origin = collector.locations.workDir;
    const problem = `has over ${MAX_WALKED} folders, and git cannot list them`;
    collector.drop({ kind: "file", origin, key: "subfolders", part: "" }, "not_searched", problem);
  }
  for (const origin of configuredSubmodules(collector.locations)) {
    const key = portablePath(collector.locations.workDir, origin);
    collector.drop({ kind: "file", origin, key, part: "" }, "submodule");
  }
  return dirs;
}

function collectDefinitions(
  collector: Collector,
  settings: Settings,
  subfolders: string[],
  options: LockedOptions,
) {
  const allScopes = findScopes(collector, settings, subfolders);
  const scopes = allScopes.filter(({ subfolder }) => !subfolder);
  const context = {
    collector,
    claim: createClaims(collector),
    overrides: settings.skillOverrides,
    dropInteractive: options.dropInteractive ?? false,
  };
  // Names are claimed in this order: a skill beats a command, unless the skill is a plugin's.
  const skillsOf = (list: Scope[]) => list.flatMap((scope) => collectSkills(scope, context));
  const own = skillsOf(scopes.filter(({ plugin }) => !plugin));
  const commands = scopes.flatMap((scope) => collectCommands(scope, context));
  const skills = [...own, ...skillsOf(scopes.filter(({ plugin }) => plugin))];
  skills.push(...collectNestedSkills(allScopes, commands, context));
  const agents = collectAgents(scopes, whyMemoryIsOff(settings, options), collector);
  collectNeighbours(allScopes, skills, collector);
  for (const scope of scopes) dropSavedWorkflows(scope, collector);
  const byName = (a: Definition, b: Definition) => comparePaths(a.name, b.name);
  return {
    skills: skills.sort(byName),
    commands: commands.sort(byName),
    agents: agents.sort(byName),
  };
}

function whyMemoryIsOff({ memoryEnabled }: Settings, { memory }: LockedOptions): MemoryOff {
  if (memory === false) return "user_denied";
  return memoryEnabled === false ? "not_loaded" : undefined;
}

function collectNeighbours(scopes: Scope[], skills: Definition[], collector: Collector): void {
  const files = [...collector.files.values()];
  const skillDirs = new Set(
    skills.map(({ path }) => join(collector.files.get(path)?.origin ?? "", "..")),
  );
  for (const scope of scopes) {
    const root = scope.plugin ? scope.dir : join(scope.dir, "skills");
    collectSharedFolders(
      scope,
      files.filter(({ origin }) => isWithin(root, origin)),
      skillDirs,
      collector,
    );
  }
  const origins = [...collector.files.values()].map(({ origin }) => origin);
  const folders = new Set(origins.map((origin) => dirname(origin)));
  const accounted = new Set([
    ...[...folders].flatMap(ancestorsOf),
    ...origins,
    ...collector.dropped.flatMap(({ origin }) => [origin, join(origin, "..")]),
  ]);
  for (const scope of scopes) reportStrays(scope, collector, accounted);
}

function collectFragments(collector: Collector, options: LockedOptions) {
  const add = (written: string, path: string, flag: string) => {
    const origin = resolve(collector.locations.projectRoot, written);
    if (statOf(origin)?.isFile() && collector.addFile({ kind: "file", origin, key: path }, path))
      return path;
    throw new PromoteError("usage", `The prompt file ${origin} is missing, or may not travel.`, {
      hint: `Check --${flag}, the deny-lists and --scope, or stop using it with --forget ${flag}.`,
    });
  };
  const { systemPrompt, appendSystemPrompt = [] } = options;
  return {
    systemPrompt: systemPrompt && add(systemPrompt, "prompt/system.md", "system-prompt"),
    appendSystemPrompt: appendSystemPrompt.map((written, index) =>
      add(written, `prompt/append-${index + 1}.md`, "append-system-prompt"),
    ),
  };
}
