import { join } from "node:path";
import { hasReason } from "../../core/error.ts";
import type { Candidate, Collector } from "./collector.ts";
import { entriesOf, realPathOf, statOf } from "./disk.ts";
import { locateShared, reportOmissions } from "./pins/locate-shared.ts";
import type { CachedPlugin } from "./pins/plugin-cache.ts";
import { type Components, type PluginManifest, readManifest } from "./plugin-manifest.ts";
import {
  installedIndex,
  type Located,
  locatePlugin,
  marketOf,
  readUserRegistry,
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
  /** Set when its files are those of a pinned commit. */
  pinned?: CachedPlugin;
}

/** With `"strict": false`, Claude Code refuses a plugin.json beside any of these in the entry. */
const NEED_STRICT = ["commands", "agents", "skills", "hooks", "outputStyles", "themes"];

/** By id: the plugin, or why Claude Code does not load it. */
type Loaded = Map<string, Plugin | string>;

/** The plugins that the settings turn on. The folders on disk hold many others. */
export function findPlugins(collector: Collector, settings: Settings): Plugin[] {
  const ids = Object.keys(settings.enabledPlugins).filter(
    (id) => settings.enabledPlugins[id] === true && !/@(builtin|skills-dir)$/.test(id),
  );
  const { pins } = collector;
  // A denied plugin is not fetched, so that denying it also gets past one that cannot be.
  const unfetched = pins ? ids.filter((id) => collector.isDenied(byName(id, collector))) : [];
  for (const id of unfetched) collector.drop(byName(id, collector), "user_denied");
  const wanted = ids.filter((id) => !unfetched.includes(id)).sort();
  const locate = wanted.length > 0 ? locator(collector, settings) : () => "";
  const loaded: Loaded = new Map(wanted.map((id) => [id, orProblem(() => load(id, locate(id)))]));
  // The project scope cannot tell what a marketplace has that only the user knows.
  const markets = new Set([...Object.keys(settings.marketplaces), ...ids.map(marketOf)]);
  const isKnowable = (id: string) =>
    marketOf(id) !== "builtin" && (!pins || (markets.has(marketOf(id)) && !unfetched.includes(id)));
  unloadUnsatisfied(loaded, isKnowable);

  const plugins = new Map<string, Plugin>();
  for (const [id, plugin] of [...loaded, ...pluginsAmongSkills(collector, settings)]) {
    if (typeof plugin === "string") {
      collector.drop(byName(id, collector), "plugin_unavailable", plugin);
      continue;
    }
    const { name, dir, pinned } = plugin;
    const candidate = { kind: "plugin", origin: dir, key: `plugins/${name}`, name: id } as const;
    if (plugins.has(name)) collector.drop(candidate, "shadowed");
    else if (collector.admits(candidate)) {
      plugins.set(name, plugin);
      if (pinned) reportOmissions(name, pinned, collector);
    }
  }
  return [...plugins.values()];
}

type Found = (Located & { pinned?: CachedPlugin }) | string;

/** Also notes which plugins are the team's, although they lie outside the repository. */
function locator(collector: Collector, settings: Settings): (id: string) => Found {
  const { locations, pins } = collector;
  if (pins) {
    return (id) => {
      const found: Found = locateShared(id, settings, collector, pins);
      if (typeof found === "object" && found.pinned) collector.share(found.dir);
      return found;
    };
  }
  const registry = readUserRegistry(locations);
  const ofProject = settings.files.find(({ scope }) => scope === "project")?.keys;
  const enabled = Object(ofProject?.get("enabledPlugins")?.value);
  return (id) => {
    const found = locatePlugin(id, registry, locations);
    if (typeof found === "object" && found.isInstalled && enabled[id] === true)
      collector.share(realPathOf(found.dir));
    return found;
  };
}

function load(id: string, located: Found): Plugin | string {
  if (typeof located === "string") return located;
  const { entry, dir, pinned } = located;
  const listedSkillsOnly = Boolean(entry.skills) && [".", "./"].includes(entry.source as string);
  const own = readManifest(dir);
  const repeated = own && entry.strict === false && NEED_STRICT.find((key) => entry[key]);
  if (repeated)
    return `has a plugin.json, so with "strict": false its entry may not set ${repeated}`;
  const skills = listedSkillsOnly
    ? entry.skills
    : [...(own?.skills ?? []), ...(entry.skills ?? [])];
  return {
    ...entry,
    ...own,
    id,
    skills,
    listedSkillsOnly,
    own,
    entry,
    pinned,
    dir: realPathOf(dir),
  };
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

/** Stands for a plugin whose folder is not known. */
function byName(id: string, { locations }: Collector): Candidate {
  const key = `plugins/${id.replace(/@[^@]*$/, "")}/`;
  return { kind: "plugin", origin: installedIndex(locations), key, name: id, part: "" };
}

/** A folder of skills/ that has a plugin.json is a plugin too, unless it is turned off. */
function pluginsAmongSkills(collector: Collector, { enabledPlugins }: Settings) {
  const { configDir, workDir } = collector.locations;
  const within = (skills: string) =>
    entriesOf(skills).flatMap(({ name }): Plugin[] => {
      const dir = join(skills, name);
      const own = orProblem(() => readManifest(dir));
      if (typeof own !== "object" || enabledPlugins[`${own.name}@skills-dir`] === false) return [];
      return [
        { ...own, id: `${own.name}@skills-dir`, own, pinned: undefined, dir: realPathOf(dir) },
      ];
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
