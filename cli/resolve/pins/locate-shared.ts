import { join, resolve } from "node:path";
import { PromoteError } from "../../../core/error.ts";
import type { Collector } from "../collector.ts";
import { statOf } from "../disk.ts";
import { entrySchema } from "../plugin-manifest.ts";
import {
  catalogSchema,
  entryIn,
  type Located,
  liveFolder,
  marketOf,
  readListing,
} from "../plugin-registry.ts";
import type { Settings } from "../settings.ts";
import type { Declared } from "./fetch-plugin.ts";
import type { Pins } from "./pins.ts";
import type { CachedPlugin } from "./plugin-cache.ts";
import { marketplaceSource, pluginSource, unpinnable } from "./sources.ts";

/** What the project's settings say of a plugin. An entry is at hand unless its marketplace is in git. */
interface Pinnable {
  declared: Declared;
  entry?: Located["entry"];
}

/**
 * Finds a plugin for the project scope: in the repository, or in git at a pinned commit. A string
 * says why Claude Code finds none. One that Claude Code has and a teammate cannot get stops the build.
 */
export function locateShared(id: string, settings: Settings, collector: Collector, pins: Pins) {
  try {
    const found = declarationOf(id, settings, collector, pins);
    if (typeof found === "string" || "dir" in found) return found;
    const plugin = pins.obtain(id, found.declared);
    return {
      entry: found.entry ?? entrySchema.parse(plugin.entry),
      dir: plugin.dir,
      pinned: plugin,
    };
  } catch (error) {
    throw about(id, error);
  }
}

function declarationOf(
  id: string,
  settings: Settings,
  collector: Collector,
  pins: Pins,
): Located | Pinnable | string {
  const source = settings.marketplaces[marketOf(id)]?.source;
  if (!source) return { declared: { marketplace: pins.findMarketplace(id) } };
  if (source.source === "settings") {
    const catalog = catalogSchema.safeParse(source).data;
    const entry = catalog && entryIn(catalog, id);
    if (!entry) return "is enabled, but its marketplace does not list it";
    return { declared: { plugin: pluginSource(entry.source) }, entry };
  }
  if (source.source !== "directory" && source.source !== "file")
    return { declared: { marketplace: marketplaceSource(source) } };

  const location = resolve(collector.locations.workDir, source.path ?? "");
  if (!statOf(location) || !collector.isInScope(location))
    throw unpinnable(
      `its marketplace is the folder ${source.path}, which the repository does not have`,
    );
  const listing = readListing(location, id);
  if (typeof listing === "string") return listing;
  const { entry } = listing;
  if (typeof entry.source === "string") return liveFolder(listing, entry.source);
  return { declared: { plugin: pluginSource(entry.source) }, entry };
}

/** A link that Claude Code leaves out too is a warning. Content that a pin cannot cover must be denied. */
export function reportOmissions(
  name: string,
  { pin, dir, omitted }: CachedPlugin,
  collector: Collector,
) {
  for (const { path, what } of omitted) {
    const key = `plugins/${name}/${path}`;
    const alias = what === "submodule" ? `${key}/` : undefined;
    const candidate = { kind: "file", origin: join(dir, path), key, alias } as const;
    if (what === "link" || what === "name" || collector.isDenied(candidate)) {
      const problem =
        what === "link"
          ? "is a link that is broken, loops or leaves its source tree"
          : "has a name that cannot be stored";
      collector.drop(candidate, "unsafe_path", problem);
      continue;
    }
    const kind = what === "lfs" ? "in Git LFS" : "a submodule";
    const hint = `If the plugin works without it, pass --deny ${key}. Otherwise copy the plugin into a directory marketplace in the repository.`;
    throw about(pin.name, unpinnable(`its ${path} is ${kind}, which is never fetched`, hint));
  }
}

/** Adds the plugin's name to an error, and the two remedies that fit every plugin. */
function about(id: string, error: unknown): unknown {
  if (!(error instanceof PromoteError) || error.code === "unreadable_file") return error;
  const { code, message, hint } = error;
  const text =
    code === "plugin_unpinnable"
      ? `${id} cannot be pinned: ${message}.`
      : `Cannot get the plugin ${id}. ${message}`;
  const remedies = [hint.replace("NAME", id), `Or leave the plugin behind: --deny ${id}`];
  return new PromoteError(code, text, { hint: remedies.join("\n") });
}
