import { join, resolve } from "node:path";
import { PromoteError } from "../../core/error.ts";
import type { ScriptDir } from "../../workflow/scripts/script.ts";
import { Collector } from "../resolve/collector.ts";
import { DenyList } from "../resolve/deny.ts";
import { type Locations, locate } from "../resolve/locations.ts";
import { findPlugins } from "../resolve/plugins.ts";
import { readSettings } from "../resolve/settings.ts";

/** Where scripts are found by name. As in Claude Code, the project's come before the user's. */
export function scriptDirs(): ScriptDir[] {
  const locations = locate();
  const { projectDirs, configDir } = locations;
  const own = [...projectDirs.map((dir) => join(dir, ".claude")), configDir];
  return [...own.map((dir) => ({ path: join(dir, "workflows") })), ...pluginDirs(locations)];
}

function pluginDirs(locations: Locations): ScriptDir[] {
  try {
    const target = { repositoryOnly: false, runtime: "claude" } as const;
    const collector = new Collector(locations, new DenyList(locations, [], false), target, []);
    return findPlugins(collector, readSettings(collector)).flatMap(({ name, dir, workflows }) =>
      [workflows ?? "workflows"]
        .flat()
        .filter((path) => typeof path === "string")
        .map((path) => ({ path: resolve(dir, path), plugin: name })),
    );
  } catch (error) {
    // Settings that could not be promoted must not stop a script that is not a plugin's.
    if (error instanceof PromoteError) return [];
    throw error;
  }
}
