import { dirname, join, resolve } from "node:path";
import { type Contents, type Definition, namedPaths } from "../../core/bundle/manifest.ts";
import { comparePaths } from "../../core/bundle/paths.ts";
import type { RuntimeName } from "../../core/claude/features/index.ts";
import { PromoteError } from "../../core/error.ts";
import type { LockedOptions } from "../../core/lockfile.ts";
import type { MemoryOff } from "./agent-memory.ts";
import { collectAgents } from "./agents.ts";
import { createClaims } from "./classify.ts";
import { Collector, type SourceFile } from "./collector.ts";
import { collectCommands } from "./commands.ts";
import {
  adoptNamedFiles,
  completeForClaude,
  completeForPi,
  programsOfPool,
  sortComponents,
} from "./components/collect.ts";
import { Components } from "./components/components.ts";
import { DenyList } from "./deny.ts";
import { ancestorsOf, isWithin, portablePath, statOf } from "./disk.ts";
import { effortOfSettings } from "./effort.ts";
import { collectEvals, findEvals } from "./evals.ts";
import type { Dropped, Obstacle, Warning } from "./findings.ts";
import { collectInstructions } from "./instructions.ts";
import type { Locations } from "./locations.ts";
import { collectMemory } from "./memory.ts";
import { collectNamedFiles } from "./named-files.ts";
import { collectPermissionRules } from "./permissions.ts";
import { type PinnedPlugin, pinnedPlugins } from "./pins/pinned-plugins.ts";
import type { Pins } from "./pins/pins.ts";
import { collectRestrictions, type Limit } from "./restrictions.ts";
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
  obstacles: Obstacle[];
  /** What the settings forbid a leaf, besides their rules. */
  limits: Limit[];
  /** The PermissionRequest hooks that travel. */
  partlyEnforced: string[];
  /** What needs Claude Code, also if the runtime is Pi. */
  neededBy: string[];
  /** The hooks, servers and other components that travel and are the user's own. */
  personalComponents: string[];
  /** The plugins that come from a pinned commit. */
  pinned: PinnedPlugin[];
  /** The paths of the files that travel only because their plugin travels whole. */
  unnamed: Set<string>;
  /** What the pool must have, each with the names of what needs it, as --deny takes them. */
  poolNeeds: { programs: Map<string, string[]>; variables: Map<string, string[]> };
}

/**
 * Finds what Claude Code would load for a project, and sorts it into what travels and what stays.
 * Which runtime that needs shows only at the end, so a wrong guess at it costs a second pass.
 */
export function resolveConfiguration(
  locations: Locations,
  options: LockedOptions,
  earlier: SourceFile[] = [],
  guess: RuntimeName = "pi",
  pins?: Pins,
): Configuration {
  const { runtime: chosen } = options;
  if (chosen === "pi" || chosen === "claude")
    return resolveFor(chosen, locations, options, earlier, pins);
  const first = resolveFor(guess, locations, options, earlier, pins);
  const needed = first.neededBy.length > 0 ? "claude" : "pi";
  return needed === guess ? first : resolveFor(needed, locations, options, first.files, pins);
}

function resolveFor(
  runtime: RuntimeName,
  locations: Locations,
  options: LockedOptions,
  earlier: SourceFile[],
  pins: Pins | undefined,
): Configuration {
  const repositoryOnly = options.scope === "project";
  const withMemory = options.memory !== false;
  const deny = new DenyList(locations, options.deny ?? [], repositoryOnly);
  const target = {
    repositoryOnly,
    runtime,
    chosenRuntime: options.runtime,
    pins: repositoryOnly ? pins : undefined,
  };
  const collector = new Collector(locations, deny, target, earlier);
  const subfolders = subfoldersOf(collector, deny);
  const evals = findEvals(collector);
  const settings = readSettings(collector);
  const scopes = findScopes(collector, settings, subfolders);
  const contents: Contents = {
    ...collectDefinitions(collector, settings, scopes, options),
    memory: collectMemory(collector, settings, options),
    context: collectInstructions(collector, settings, subfolders),
    ...collectFragments(collector, options),
  };
  const components = new Components(collector, settings, withMemory);
  const sorted = sortComponents(contents, scopes, components);
  const namedFiles = collectNamedFiles(collector, withMemory);
  if (namedFiles.length > 0) contents.namedFiles = namedFiles.map(({ file }) => file.path).sort();
  adoptNamedFiles(namedFiles, components);

  // Settings alone are nothing to promote.
  const hasContent = collector.files.size > 0 || components.carried.size > 0;
  const layers = settings.files.map(({ keys }) => keys);
  const restrictions = hasContent ? collectRestrictions(layers, collector) : undefined;
  const variables = hasContent ? collectVariables(components) : undefined;
  const forClaude =
    hasContent && runtime === "claude" ? completeForClaude(sorted, components) : undefined;
  if (hasContent && runtime === "pi") {
    completeForPi(sorted, components);
    Object.assign(contents, { restrictions }, settingsForPi(settings, collector));
  }
  if (hasContent) contents.evals = collectEvals(evals, collector);
  const programs = programsOfPool(components, options.requireBinary);
  contents.env = variables?.path;
  contents.claude = forClaude?.claude;
  if (programs.size > 0) contents.programs = [...programs.keys()].sort();

  const named = new Set(namedPaths(contents));
  collector.withdrawDenied((path) => named.has(path));
  return {
    contents,
    files: [...collector.files.values()],
    dropped: collector.dropped,
    warnings: [...collector.warnings, ...deny.unmatched()],
    obstacles: components.obstacles,
    limits: [...(restrictions ?? []), ...(isAllowList(components) ? ["allow-list" as const] : [])],
    partlyEnforced: [...components.partlyEnforced],
    neededBy: [...collector.neededBy],
    personalComponents: [...components.carried].flatMap(([name, { personal }]) =>
      personal ? name : [],
    ),
    pinned: pinnedPlugins(scopes, pins),
    unnamed: new Set(forClaude?.unnamed.map(({ path }) => path)),
    poolNeeds: { programs, variables: variables?.ofPool ?? new Map() },
  };
}

function isAllowList({ settings, carried }: Components): boolean {
  return settings.permissionMode === "dontAsk" && carried.has("settings/permissions.defaultMode");
}

/** Pi reads no settings file, so each setting that it honours has a field of its own. */
function settingsForPi(settings: Settings, collector: Collector): Partial<Contents> {
  return {
    effort: effortOfSettings(settings.effortLevel, collector),
    ...collectPermissionRules(collector, settings),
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
  allScopes: Scope[],
  options: LockedOptions,
) {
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
