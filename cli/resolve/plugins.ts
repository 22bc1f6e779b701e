import { dirname, join, resolve } from "node:path";
import * as z from "zod";
import { hasReason } from "../../core/error.ts";
import type { Collector } from "./collector.ts";
import { entriesOf, isWithin, readJson, realPathOf, statOf } from "./disk.ts";
import { marketSourceSchema, type Settings } from "./settings.ts";

const paths = z.union([z.string(), z.array(z.string())]).transform((value) => [value].flat());

const namedCommand = z.object({
  source: z.string().optional(),
  content: z.string().optional(),
  description: z.string().optional(),
});

/** plugin.json, and a marketplace's entry, which may say the same things. */
const manifestSchema = z.object({
  name: z.string(),
  skills: paths.optional(),
  commands: z.union([paths, z.record(z.string(), namedCommand)]).optional(),
  agents: paths.optional(),
  hooks: z.unknown().optional(),
  mcpServers: z.unknown().optional(),
});
const entrySchema = manifestSchema.extend({ source: z.unknown() });
const catalogSchema = z.object({ plugins: z.array(z.looseObject({ name: z.unknown() })) });

const marketsSchema = z.record(
  z.string(),
  z.object({ source: marketSourceSchema, installLocation: z.string() }),
);
const installSchema = z.object({ installPath: z.string(), projectPath: z.string().optional() });
const installedSchema = z.object({
  // The index's first version has one record for each plugin.
  plugins: z.record(z.string(), z.union([z.array(installSchema), installSchema])).default({}),
});

export interface Plugin extends z.infer<typeof manifestSchema> {
  /** Its real root. */
  dir: string;
  /** Set when it shares its root with other plugins, so that only the skills it lists are its own. */
  listedSkillsOnly?: boolean;
}

interface Registry {
  markets: z.infer<typeof marketsSchema>;
  installed: z.infer<typeof installedSchema>["plugins"];
}

/** The plugins that the settings turn on. The folders on disk hold many others. */
export function findPlugins(collector: Collector, settings: Settings): Plugin[] {
  const ids = Object.keys(settings.enabledPlugins).filter(
    (id) => settings.enabledPlugins[id] && !/@(builtin|skills-dir)$/.test(id),
  );
  const registry =
    ids.length > 0 ? readRegistry(collector, settings) : { markets: {}, installed: {} };
  const loaders = [
    ...ids.sort().map((id) => [id, () => loadFromMarket(id, registry, collector)] as const),
    ...pluginsAmongSkills(collector, settings),
  ];
  const plugins = new Map<string, Plugin>();
  for (const [id, load] of loaders) {
    const plugin = orProblem(load);
    if (typeof plugin === "string") {
      dropUnavailable(id, plugin, collector);
      continue;
    }
    const { name, dir } = plugin;
    const candidate = { kind: "plugin", origin: dir, key: `plugins/${name}`, name: id } as const;
    if (plugins.has(name)) collector.drop(candidate, "shadowed");
    else if (collector.admits(candidate)) plugins.set(name, plugin);
  }
  for (const plugin of plugins.values()) dropExtensions(plugin, collector);
  return [...plugins.values()];
}

function dropUnavailable(id: string, problem: string, collector: Collector): void {
  const origin = join(indexDir(collector), "installed_plugins.json");
  const key = `plugins/${id.replace(/@[^@]*$/, "")}/`;
  const reason = collector.repositoryOnly ? "outside_repository" : "plugin_unavailable";
  collector.drop({ kind: "plugin", origin, key, name: id }, reason, problem);
}

function indexDir({ locations }: Collector): string {
  return join(locations.configDir, "plugins");
}

function readRegistry(collector: Collector, settings: Settings): Registry {
  if (!collector.repositoryOnly) {
    const dir = indexDir(collector);
    return {
      markets: readJson(join(dir, "known_marketplaces.json"), marketsSchema) ?? {},
      installed: readJson(join(dir, "installed_plugins.json"), installedSchema)?.plugins ?? {},
    };
  }
  const markets = Object.entries(settings.marketplaces).flatMap(([name, { source }]) => {
    const installLocation = resolve(collector.locations.workDir, source.path ?? "");
    return source.source === "directory" ? [[name, { source, installLocation }]] : [];
  });
  return { markets: Object.fromEntries(markets), installed: {} };
}

/** Gives the plugin, or says why Claude Code does not load it. */
function loadFromMarket(id: string, registry: Registry, collector: Collector): Plugin | string {
  const at = id.lastIndexOf("@");
  const market = registry.markets[id.slice(at + 1)];
  if (!market?.installLocation) return "is enabled, but its marketplace is not at hand";
  const location = market.installLocation;
  const isFile = statOf(location)?.isFile();
  const catalog = isFile ? location : join(location, ".claude-plugin", "marketplace.json");
  const listed = readJson(catalog, catalogSchema)?.plugins.find(
    ({ name }) => name === id.slice(0, at),
  );
  const entry = entrySchema.safeParse(listed).data;
  if (!entry) return "is enabled, but its marketplace does not list it";

  const source = typeof entry.source === "string" ? entry.source : undefined;
  const isLive = source !== undefined && ["directory", "file"].includes(market.source.source);
  const dir = isLive
    ? resolve(dirname(catalog), "..", source)
    : installPathOf([registry.installed[id] ?? []].flat(), collector);
  if (!dir || !statOf(dir)?.isDirectory())
    return "is enabled, but is not installed for this project";
  const listedSkillsOnly = Boolean(entry.skills) && /^\.\/?$/.test(source ?? "");
  const own = readManifest(dir);
  const skills = listedSkillsOnly
    ? entry.skills
    : [...(own?.skills ?? []), ...(entry.skills ?? [])];
  return { ...entry, ...own, skills, listedSkillsOnly, dir: realPathOf(dir) };
}

function installPathOf(installs: z.infer<typeof installSchema>[], { locations }: Collector) {
  return installs.find(
    ({ projectPath, installPath }) =>
      (!projectPath || isWithin(realPathOf(projectPath), locations.workDir)) && statOf(installPath),
  )?.installPath;
}

/** A folder of the user's skills/ that has a plugin.json is a plugin too, unless it is turned off. */
function pluginsAmongSkills(collector: Collector, { enabledPlugins }: Settings) {
  const skills = join(collector.locations.configDir, "skills");
  return (collector.repositoryOnly ? [] : entriesOf(skills)).flatMap(({ name }) => {
    const dir = join(skills, name);
    const own = orProblem(() => readManifest(dir));
    if (typeof own !== "object" || enabledPlugins[`${own.name}@skills-dir`] === false) return [];
    const load = (): Plugin => ({ ...own, dir: realPathOf(dir) });
    return [[`${own.name}@skills-dir`, load] as const];
  });
}

function readManifest(dir: string) {
  return readJson(join(dir, ".claude-plugin", "plugin.json"), manifestSchema);
}

/** One broken plugin does not stop Claude Code, so it does not stop a build. */
function orProblem<T>(load: () => T): T | string {
  try {
    const plugin = load();
    const name = (plugin as Partial<Plugin> | undefined)?.name ?? "valid";
    return /^(?!\.+$)[^\s/\\]+$/.test(name) ? plugin : "has a name that is not valid";
  } catch (error) {
    if (hasReason(error, "unreadable_file")) return error.message;
    throw error;
  }
}

function dropExtensions({ name, dir, hooks, mcpServers }: Plugin, collector: Collector): void {
  const extensions = [
    ["hook", "hooks/hooks.json", hooks],
    ["mcp_server", ".mcp.json", mcpServers],
  ] as const;
  for (const [reason, file, declared] of extensions) {
    const origin = join(dir, file);
    if (!declared && !statOf(origin)) continue;
    collector.drop({ kind: "file", origin, key: `plugins/${name}/${file}` }, reason);
  }
}
