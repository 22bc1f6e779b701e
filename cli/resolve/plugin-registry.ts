import { dirname, join, resolve } from "node:path";
import * as z from "zod";
import { isWithin, readJson, realPathOf, statOf } from "./disk.ts";
import type { Locations } from "./locations.ts";
import { type Components, entrySchema } from "./plugin-manifest.ts";

export const marketSourceSchema = z.looseObject({
  source: z.string(),
  path: z.string().optional(),
});
export const catalogSchema = z.object({
  metadata: z.object({ pluginRoot: z.string().optional() }).optional().catch(undefined),
  plugins: z.array(z.looseObject({ name: z.unknown() })),
});
const marketsSchema = z.record(
  z.string(),
  z.object({ source: marketSourceSchema, installLocation: z.string() }),
);
const installSchema = z.object({
  installPath: z.string(),
  projectPath: z.string().optional(),
  version: z.string().optional().catch(undefined),
  gitCommitSha: z
    .string()
    .regex(/^[0-9a-f]{40}$/)
    .optional()
    .catch(undefined),
});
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

export function readUserRegistry(locations: Locations): Registry {
  const known = join(locations.configDir, "plugins", "known_marketplaces.json");
  return {
    markets: readJson(known, marketsSchema) ?? {},
    installed: readJson(installedIndex(locations), installedSchema)?.plugins ?? {},
  };
}

export function marketOf(id: string): string {
  return id.slice(id.lastIndexOf("@") + 1);
}

/** A plugin's entry in its marketplace, and its folder. */
export interface Located {
  entry: Components;
  dir: string;
  /** Set for a copy that Claude Code downloaded, as opposed to a folder that someone works in. */
  isInstalled?: boolean;
}

/** A plugin's entry in a marketplace on this machine. */
interface Listing {
  entry: Components;
  /** The marketplace's folder. */
  root: string;
  pluginRoot?: string;
}

const NOT_INSTALLED = "is enabled, but is not installed for this project";

/** Finds a plugin as Claude Code on this machine does, or says why it finds none. */
export function locatePlugin(
  id: string,
  registry: Registry,
  locations: Locations,
): Located | string {
  const market = registry.markets[marketOf(id)];
  const location = market?.installLocation && whereItIsNow(market.installLocation, locations);
  if (!market || !location || !statOf(location))
    return "is enabled, but its marketplace is not at hand";
  const listing = readListing(location, id);
  if (typeof listing === "string") return listing;
  const { entry } = listing;
  if (typeof entry.source === "string" && ["directory", "file"].includes(market.source.source))
    return liveFolder(listing, entry.source);
  const dir = installOf(id, registry, locations)?.installPath;
  return dir && statOf(dir)?.isDirectory() ? { entry, dir, isInstalled: true } : NOT_INSTALLED;
}

/** `location` is a marketplace's folder, or its catalog. */
export function readListing(location: string, id: string): Listing | string {
  const isFile = statOf(location)?.isFile();
  const path = isFile ? location : join(location, ".claude-plugin", "marketplace.json");
  const catalog = readJson(path, catalogSchema);
  const entry = catalog && entryIn(catalog, id);
  if (!entry) return "is enabled, but its marketplace does not list it";
  return { entry, root: resolve(dirname(path), ".."), pluginRoot: catalog.metadata?.pluginRoot };
}

export function entryIn({ plugins }: z.infer<typeof catalogSchema>, id: string) {
  const listed = plugins.find(({ name }) => name === id.slice(0, id.lastIndexOf("@")));
  return entrySchema.safeParse(listed).data;
}

/** A directory marketplace's plugin loads from where it lies, whether it was installed or not. */
export function liveFolder({ entry, root, pluginRoot }: Listing, source: string): Located | string {
  const folder = sourceFolder(source, pluginRoot);
  if (!folder) return 'has a source that must start with "./", or be a name under pluginRoot';
  const dir = resolve(root, folder);
  return statOf(dir)?.isDirectory() ? { entry, dir } : NOT_INSTALLED;
}

/** The record of the copy that Claude Code uses in this project. */
export function installOf(id: string, { installed }: Registry, locations: Locations) {
  return [installed[id] ?? []]
    .flat()
    .filter(
      ({ projectPath }) => !projectPath || isWithin(realPathOf(projectPath), locations.workDir),
    )
    .map((record) => ({ ...record, installPath: whereItIsNow(record.installPath, locations) }))
    .find(({ installPath }) => statOf(installPath));
}

export function sourceFolder(source: string, pluginRoot: string | undefined): string | undefined {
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
