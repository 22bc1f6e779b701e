import { dirname, join, resolve } from "node:path";
import { type Contents, type Definition, namedPaths } from "../../core/bundle/manifest.ts";
import { comparePaths } from "../../core/bundle/paths.ts";
import { PromoteError } from "../../core/error.ts";
import type { LockedOptions } from "../../core/lockfile.ts";
import { collectAgents } from "./agents.ts";
import { createClaims } from "./classify.ts";
import { Collector, type SourceFile } from "./collector.ts";
import { collectCommands } from "./commands.ts";
import { DenyList } from "./deny.ts";
import { ancestorsOf, isWithin, statOf } from "./disk.ts";
import type { Dropped, Warning } from "./findings.ts";
import { collectInstructions } from "./instructions.ts";
import type { Locations } from "./locations.ts";
import { collectMemory } from "./memory.ts";
import { collectPermissionRules } from "./permissions.ts";
import { collectSharedFolders } from "./shared-folders.ts";
import { findScopes, type Scope } from "./scopes.ts";
import { readSettings, type Settings } from "./settings.ts";
import { collectSkills, reportStrays } from "./skills.ts";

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
  const settings = readSettings(collector);
  const contents: Contents = {
    ...collectDefinitions(collector, settings, options),
    memory: collectMemory(collector, settings, options),
    context: collectInstructions(collector, settings),
    ...collectFragments(collector, options),
  };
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

function collectDefinitions(collector: Collector, settings: Settings, options: LockedOptions) {
  const scopes = findScopes(collector, settings);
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
  const agents = collectAgents(scopes, collector);
  collectNeighbours(scopes, skills, collector);
  const byName = (a: Definition, b: Definition) => comparePaths(a.name, b.name);
  return {
    skills: skills.sort(byName),
    commands: commands.sort(byName),
    agents: agents.sort(byName),
  };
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
