import { dirname, join, resolve } from "node:path";
import * as z from "zod";
import type { Collector } from "./collector.ts";
import { isWithin, readJson, realPathOf, statOf } from "./disk.ts";
import type { Locations } from "./locations.ts";
import { type Components, entrySchema } from "./plugin-manifest.ts";
import { marketSourceSchema, type Settings } from "./settings.ts";

const catalogSchema = z.object({
  metadata: z.object({ pluginRoot: z.string().optional() }).optional().catch(undefined),
  plugins: z.array(z.looseObject({ name: z.unknown() })),
});
const marketsSchema = z.record(
  z.string(),
  z.object({ source: marketSourceSchema, installLocation: z.string() }),
);
const installSchema = z.object({ installPath: z.string(), projectPath: z.string().optional() });
const installedSchema = z.object({
  // The index's first version has one record for each plugin.
  plugins: z.record(z.string(), z.union([z.array(installSchema), installSchema])).default({}),
});

/** Claude Code's records of the marketplaces that it knows, and of the plugins that it installed. */
export interface Registry {
  markets: z.infer<typeof marketsSchema>;
  installed: z.infer<typeof installedSchema>["plugins"];
}

export function installedIndex({ configDir }: Locations): string {
  return join(configDir, "plugins", "installed_plugins.json");
}

export function readRegistry(
  { locations, repositoryOnly }: Collector,
  settings: Settings,
): Registry {
  if (!repositoryOnly) {
    const known = join(locations.configDir, "plugins", "known_marketplaces.json");
    return {
      markets: readJson(known, marketsSchema) ?? {},
      installed: readJson(installedIndex(locations), installedSchema)?.plugins ?? {},
    };
  }
  const markets = Object.entries(settings.marketplaces).flatMap(([name, { source }]) => {
    const installLocation = resolve(locations.workDir, source.path ?? "");
    return source.source === "directory" ? [[name, { source, installLocation }]] : [];
  });
  return { markets: Object.fromEntries(markets), installed: {} };
}

export function marketOf(id: string): string {
  return id.slice(id.lastIndexOf("@") + 1);
}

/** Gives a plugin's entry in its marketplace and its folder, or says why Claude Code finds none. */
export function locatePlugin(
  id: string,
  registry: Registry,
  locations: Locations,
): { entry: Components; dir: string } | string {
  const market = registry.markets[marketOf(id)];
  const location = market?.installLocation && whereItIsNow(market.installLocation, locations);
  if (!market || !location || !statOf(location))
    return "is enabled, but its marketplace is not at hand";
  const isFile = statOf(location)?.isFile();
  const path = isFile ? location : join(location, ".claude-plugin", "marketplace.json");
  const catalog = readJson(path, catalogSchema);
  const listed = catalog?.plugins.find(({ name }) => name === id.slice(0, id.lastIndexOf("@")));
  const entry = entrySchema.safeParse(listed).data;
  if (!entry) return "is enabled, but its marketplace does not list it";

  const { source } = entry;
  let dir: string | undefined;
  if (typeof source === "string" && ["directory", "file"].includes(market.source.source)) {
    const folder = sourceFolder(source, catalog?.metadata?.pluginRoot);
    if (!folder) return 'has a source that must start with "./", or be a name under pluginRoot';
    dir = resolve(dirname(path), "..", folder);
  } else {
    dir = [registry.installed[id] ?? []]
      .flat()
      .filter(
        ({ projectPath }) => !projectPath || isWithin(realPathOf(projectPath), locations.workDir),
      )
      .map(({ installPath }) => whereItIsNow(installPath, locations))
      .find(statOf);
  }
  if (!dir || !statOf(dir)?.isDirectory())
    return "is enabled, but is not installed for this project";
  return { entry, dir };
}

function sourceFolder(source: string, pluginRoot: string | undefined): string | undefined {
  if (/^\.(\/|$)/.test(source)) return source;
  return pluginRoot && !source.includes("/") ? join(pluginRoot, source) : undefined;
}

/** The records hold absolute paths, which are stale when ~/.claude is mounted under another home. */
function whereItIsNow(recorded: string, { configDir }: Locations): string {
  if (statOf(recorded)) return recorded;
  const portable = recorded.replaceAll("\\", "/");
  const [, rest] = /^.*\/plugins\/((?:cache|marketplaces)\/.+)$/.exec(portable) ?? [];
  return rest ? join(configDir, "plugins", rest) : recorded;
}
