import type { Collector, SourceFile } from "../collector.ts";
import type { Obstacle } from "../findings.ts";
import type { Settings } from "../settings.ts";
import { PoolVariables } from "./pool-variables.ts";
import { Scripts } from "./scripts.ts";

/** A hook, server or other thing that only Claude Code can use. */
export interface Component {
  /** As `--deny` takes it, such as `hooks/guard`. */
  name: string;
  /** The file on this machine that defines it. */
  origin: string;
  /** Whether it is the user's own, as opposed to the repository's. */
  personal: boolean;
  /** The plugin that it comes from. */
  plugin?: { name: string; dir: string };
}

/** Gathers the components that travel, what they need of the pool, and what is in their way. */
export class Components {
  readonly collector: Collector;
  readonly settings: Settings;
  readonly scripts: Scripts;
  readonly variables: PoolVariables;
  /** By name. `contents` is what its hash is made of. */
  readonly carried = new Map<string, { personal: boolean; contents: (string | SourceFile)[] }>();
  /** For each script in the bundle, a component that runs it. */
  readonly ownersByPath = new Map<string, Component>();
  /** For each program that the pool must have, the components that run it. */
  readonly programs = new Map<string, Set<string>>();
  /** The hooks that a leaf asks only about calls that an ask rule holds back. */
  readonly partlyEnforced = new Set<string>();
  readonly obstacles: Obstacle[] = [];

  constructor(collector: Collector, settings: Settings, withMemory: boolean) {
    this.collector = collector;
    this.settings = settings;
    this.scripts = new Scripts(collector, withMemory);
    this.variables = new PoolVariables(settings.variables);
  }

  record(component: Component, definition: unknown, files: SourceFile[] = []): void {
    const { name, personal } = component;
    for (const { path } of files) this.ownersByPath.set(path, component);
    const known = this.carried.get(name) ?? { personal, contents: [] };
    known.personal ||= personal;
    known.contents.push(JSON.stringify(definition), ...files);
    this.carried.set(name, known);
  }

  requirePrograms({ name }: Component, programs: string[]): void {
    for (const program of programs)
      this.programs.set(program, (this.programs.get(program) ?? new Set<string>()).add(name));
  }

  /** Stops the build, once everything has been looked at. */
  refuse({ name, origin }: Component, why: Omit<Obstacle, "name" | "origin">): void {
    this.obstacles.push({ name, origin, ...why });
  }
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The keys of an object. Anything else has none. */
export function objectOf(value: unknown): Record<string, unknown> {
  return isObject(value) ? value : {};
}

export function jsonFile(path: string, value: unknown, origin: string, personal: boolean) {
  const data = Buffer.from(`${JSON.stringify(value, null, 2)}\n`);
  return { path, data, executable: false, origin, personal } satisfies SourceFile;
}
