import { join } from "node:path";
import type { Definition } from "../../core/bundle/manifest.ts";
import type { Collector } from "./collector.ts";
import { isWithin, portablePath } from "./disk.ts";
import { findPlugins, type Plugin } from "./plugins.ts";
import type { Settings } from "./settings.ts";

/** A folder that holds skills/, commands/ and agents/. */
export interface Scope {
  source: Definition["source"];
  dir: string;
  /** Tells it from every other scope, without naming anything of this machine. */
  label: string;
  plugin?: Plugin;
  /** Set for a folder below the project, of which only the skills load, after a read there. */
  subfolder?: string;
}

/** In the order in which skills and commands take precedence. */
export function findScopes(
  collector: Collector,
  settings: Settings,
  subfolders: string[],
): Scope[] {
  const { locations, repositoryOnly } = collector;
  const { configDir, projectDirs, repository } = locations;
  const user: Scope[] = repositoryOnly ? [] : [{ source: "user", dir: configDir, label: "user" }];
  const projects = projectDirs
    .filter((dir) => !repositoryOnly || isWithin(repository, dir))
    .map((dir): Scope => {
      return { source: "project", dir: join(dir, ".claude"), label: labelOf(repository, dir) };
    });
  const plugins = findPlugins(collector, settings).map((plugin): Scope => {
    return { source: "plugin", dir: plugin.dir, label: `plugins/${plugin.name}`, plugin };
  });
  const nested = subfolders.map((subfolder): Scope => {
    const dir = join(subfolder, ".claude");
    return { source: "project", dir, label: labelOf(repository, subfolder), subfolder };
  });
  return [...user, ...projects, ...plugins, ...nested];
}

/** `project/…` for a path in the repository, and `parent-2/…` for one two folders above it. */
export function labelOf(repository: string, path: string): string {
  const segments = portablePath(repository, path).split("/").filter(Boolean);
  const below = segments.filter((segment) => segment !== "..");
  const up = segments.length - below.length;
  return [up > 0 ? `parent-${up}` : "project", ...below].join("/");
}

export function qualify({ plugin }: Scope, name: string): string {
  return plugin ? `${plugin.name}:${name}` : name;
}

/** Where a plugin's file is in a bundle that holds its plugins whole. Nothing for any other file. */
export function placeInPlugin(scope: Scope, origin: string, { runtime }: Collector) {
  return scope.plugin && runtime === "claude" ? keyOf(scope, origin) : undefined;
}

/** The path of a scope's file as deny patterns spell it, and as a skill's files have it in a bundle. */
export function keyOf(scope: Scope, origin: string): string {
  const path = portablePath(scope.dir, origin);
  return scope.plugin ? [scope.label, path].filter(Boolean).join("/") : path;
}
