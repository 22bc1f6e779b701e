import { join } from "node:path";
import { hasReason } from "../../core/error.ts";
import type { Collector } from "./collector.ts";
import { entriesOf, realPathOf, statOf } from "./disk.ts";
import { type Components, type PluginManifest, readManifest } from "./plugin-manifest.ts";
import {
  installedIndex,
  locatePlugin,
  marketOf,
  type Registry,
  readRegistry,
} from "./plugin-registry.ts";
import type { Settings } from "./settings.ts";

export interface Plugin extends Components {
  /** NAME@MARKETPLACE, as settings name it. */
  id: string;
  /** Its real root. */
  dir: string;
  /** Its plugin.json alone, without what its marketplace adds. */
  own?: PluginManifest;
  /** What its marketplace says of it. */
  entry?: Components;
  /** Set when it shares its root with other plugins, so that only the skills it lists are its own. */
  listedSkillsOnly?: boolean;
}

/** By id: the plugin, or why Claude Code does not load it. */
type Loaded = Map<string, Plugin | string>;

/** The plugins that the settings turn on. The folders on disk hold many others. */
export function findPlugins(collector: Collector, settings: Settings): Plugin[] {
  const ids = Object.keys(settings.enabledPlugins).filter(
    (id) => settings.enabledPlugins[id] === true && !/@(builtin|skills-dir)$/.test(id),
  );
  const registry =
    ids.length > 0 ? readRegistry(collector, settings) : { markets: {}, installed: {} };
  const loaded: Loaded = new Map();
  for (const id of ids.sort())
    loaded.set(
      id,
      orProblem(() => load(id, registry, collector)),
    );
  // In the project scope, a marketplace that only the user has cannot be looked at.
  const isKnowable = (id: string) =>
    marketOf(id) !== "builtin" && (!collector.repositoryOnly || marketOf(id) in registry.markets);
  unloadUnsatisfied(loaded, isKnowable);

  const plugins = new Map<string, Plugin>();
  for (const [id, plugin] of [...loaded, ...pluginsAmongSkills(collector, settings)]) {
    if (typeof plugin === "string") {
      dropUnavailable(id, plugin, collector);
      continue;
    }
    const { name, dir } = plugin;
    const candidate = { kind: "plugin", origin: dir, key: `plugins/${name}`, name: id } as const;
    if (plugins.has(name)) collector.drop(candidate, "shadowed");
    else if (collector.admits(candidate)) plugins.set(name, plugin);
  }
  return [...plugins.values()];
}

function load(id: string, registry: Registry, { locations }: Collector): Plugin | string {
  const located = locatePlugin(id, registry, locations);
  if (typeof located === "string") return located;
  const { entry, dir } = located;
  const listedSkillsOnly = Boolean(entry.skills) && [".", "./"].includes(entry.source as string);
  const own = readManifest(dir);
  const skills = listedSkillsOnly
    ? entry.skills
    : [...(own?.skills ?? []), ...(entry.skills ?? [])];
  return { ...entry, ...own, id, skills, listedSkillsOnly, own, entry, dir: realPathOf(dir) };
}

/** Claude Code loads no plugin whose dependency is absent or off, nor one that depends on that. */
function unloadUnsatisfied(loaded: Loaded, isKnowable: (id: string) => boolean): void {
  for (const [id, plugin] of loaded) {
    if (typeof plugin === "string") continue;
    const missing = (plugin.own?.dependencies ?? [])
      .map((dependency) => dependencyId(dependency, marketOf(id)))
      .find((other) => isKnowable(other) && typeof loaded.get(other) !== "object");
    if (!missing) continue;
    loaded.set(id, `depends on ${missing}, which is not installed and enabled`);
    unloadUnsatisfied(loaded, isKnowable);
    return;
  }
}

function dependencyId(dependency: string | { name: string; marketplace?: unknown }, home: string) {
  if (typeof dependency !== "string") return `${dependency.name}@${dependency.marketplace ?? home}`;
  // A range of versions may follow, as in `kit@market@^2`.
  const [name, market = home] = dependency.replace(/@\^[^@]*$/, "").split("@");
  return `${name}@${market}`;
}

function dropUnavailable(id: string, problem: string, collector: Collector): void {
  const origin = installedIndex(collector.locations);
  const key = `plugins/${id.replace(/@[^@]*$/, "")}/`;
  const reason = collector.repositoryOnly ? "outside_repository" : "plugin_unavailable";
  collector.drop({ kind: "plugin", origin, key, name: id }, reason, problem);
}

/** A folder of skills/ that has a plugin.json is a plugin too, unless it is turned off. */
function pluginsAmongSkills(collector: Collector, { enabledPlugins }: Settings) {
  const { configDir, workDir } = collector.locations;
  const within = (skills: string) =>
    entriesOf(skills).flatMap(({ name }): Plugin[] => {
      const dir = join(skills, name);
      const own = orProblem(() => readManifest(dir));
      if (typeof own !== "object" || enabledPlugins[`${own.name}@skills-dir`] === false) return [];
      return [{ ...own, id: `${own.name}@skills-dir`, own, dir: realPathOf(dir) }];
    });
  const isUsers = join(workDir, ".claude") === configDir;
  return [
    ...(collector.repositoryOnly ? [] : within(join(configDir, "skills"))),
    ...(isUsers ? [] : within(join(workDir, ".claude", "skills")).filter(runsPrograms)),
  ].map((plugin) => [plugin.id, plugin] as const);
}

/** Any other among the project's skills travels as the skill that it is. */
function runsPrograms({ dir, own }: Plugin): boolean {
  const paths = ["hooks/hooks.json", ".mcp.json", ".lsp.json", "bin"];
  return (
    Boolean(own?.hooks || own?.mcpServers || own?.lspServers) ||
    paths.some((path) => statOf(join(dir, path)))
  );
}

/** One broken plugin does not stop Claude Code, so it does not stop a build. */
function orProblem<T>(read: () => T): T | string {
  try {
    const plugin = read();
    const name = (plugin as Partial<Plugin> | undefined)?.name ?? "valid";
    return /^(?!\.+$)[^\s/\\]+$/.test(name) ? plugin : "has a name that is not valid";
  } catch (error) {
    if (hasReason(error, "unreadable_file")) return error.message;
    throw error;
  }
}
