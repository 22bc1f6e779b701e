import { join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { FEATURES, findRow } from "../../../core/claude/features/index.ts";
import { flagField } from "../../../core/claude/frontmatter.ts";
import { messageOf } from "../../../core/error.ts";
import { entriesOf, isWithin, portablePath, readJson, statOf } from "../disk.ts";
import { keyIn } from "../parts.ts";
import { manifestPath } from "../plugin-manifest.ts";
import type { Plugin } from "../plugins.ts";
import { type Components, isObject, objectOf } from "./components.ts";
import { entriesOfHooks } from "./hook-schema.ts";
import { collectHooks } from "./hooks.ts";
import { collectServer } from "./servers.ts";
import { stylesIn } from "./workflows-and-styles.ts";

type Json = Record<string, unknown>;

/** What must differ between a plugin's folder and its copy in the bundle. */
export interface PluginEdits {
  plugin: Plugin;
  /** Its plugin.json, with what its marketplace adds. */
  manifest: Json;
  /** By their place on this machine: the other files that define hooks or servers, as they travel. */
  definitions: Map<string, Json>;
  /** Files and folders that stay behind. */
  left: Set<string>;
}

/** One object of hooks or servers, in a file of its own or inline in plugin.json. */
interface Declaration {
  origin: string;
  value: Json;
  replace(value: Json): void;
}

const DEFAULT_FILES = {
  hooks: "hooks/hooks.json",
  mcpServers: ".mcp.json",
  lspServers: ".lsp.json",
};
type DeclaredKey = keyof typeof DEFAULT_FILES;
/** Listed by name or with the plugin's options, and not as a whole. */
const SORTED_ELSEWHERE = [...Object.values(DEFAULT_FILES), "userConfig"];

/** Sorts what a plugin has besides its skills, commands and agents. */
export function sortPluginComponents(plugin: Plugin, components: Components): PluginEdits {
  const { collector } = components;
  const manifest = structuredClone(manifestOf(plugin));
  const edits: PluginEdits = { plugin, manifest, definitions: new Map(), left: new Set() };
  sortHooks(edits, components);
  sortServers("mcpServers", edits, components);
  sortServers("lspServers", edits, components);
  sortOthers(edits, components);
  for (const key of Object.keys(plugin.own ?? {}).filter((key) => !findRow("plugin", key)))
    collector.dropOnce(keyIn(manifestPath(plugin.dir), "plugin.json", key), "unknown_key");
  return edits;
}

/** In a leaf there is no marketplace to complete a plugin.json, or to stand in for one. */
function manifestOf(plugin: Plugin): Json {
  const known = Object.entries(plugin).filter(([key, value]) => {
    const isComponent = findRow("plugin", key)?.support.kind !== "nothing_unattended";
    const isNothing = Array.isArray(value) && value.length === 0;
    return findRow("plugin", key) && isComponent && !isNothing && value !== undefined;
  });
  return { ...plugin.own, ...Object.fromEntries(known) };
}

function sourceOf({ plugin }: PluginEdits, origin: string, { collector }: Components) {
  const personal = !isWithin(collector.locations.repository, plugin.dir);
  return { origin, personal, plugin, owner: plugin.name };
}

function sortHooks(edits: PluginEdits, components: Components): void {
  const declarations = declarationsOf("hooks", edits, components);
  const sources = declarations.map(({ origin, value }) => ({
    ...sourceOf(edits, origin, components),
    hooks: value.hooks ?? (origin === manifestPath(edits.plugin.dir) ? value : undefined),
  }));
  const kept = collectHooks(sources, `${edits.plugin.name}:`, components);
  for (const [index, { value, replace, origin }] of declarations.entries()) {
    const hooks = kept[index] ?? {};
    const isWhole = entriesOfHooks(hooks).length === entriesOfHooks(sources[index]?.hooks).length;
    if (!isWhole) replace(value.hooks ? { ...value, hooks } : hooks);
    // Hooks that are written as a module, which Claude Code loads itself.
    const key = `hooks/${edits.plugin.name}:modules`;
    const modules = { kind: "file", origin, key, part: "hooks" } as const;
    if (value.modules && !components.collector.carries(modules, "hook")) replace({ hooks });
  }
}

function sortServers(field: Exclude<DeclaredKey, "hooks">, edits: PluginEdits, all: Components) {
  const protocol = field === "mcpServers" ? "mcp" : "lsp";
  for (const { origin, value, replace } of declarationsOf(field, edits, all)) {
    const isWrapped = isObject(value[field]);
    const entries = Object.entries(isWrapped ? objectOf(value[field]) : value);
    const kept = entries.flatMap(([key, definition]) => {
      const source = { ...sourceOf(edits, origin, all), key, definition, protocol } as const;
      const server = key === "$schema" ? undefined : collectServer(source, all);
      return server ? [[key, JSON.parse(JSON.stringify(server))]] : [];
    });
    const servers = Object.fromEntries(kept);
    if (!isDeepStrictEqual(kept, entries)) replace(isWrapped ? { [field]: servers } : servers);
  }
}

function declarationsOf(field: DeclaredKey, edits: PluginEdits, all: Components): Declaration[] {
  const { plugin, manifest, definitions } = edits;
  const items = [manifest[field] ?? []].flat();
  const inline = items.filter(isObject).map((value) => ({
    origin: manifestPath(plugin.dir),
    value: { ...value },
    replace(next: Json) {
      for (const key of Object.keys(value)) delete value[key];
      Object.assign(value, next);
    },
  }));
  const paths = [DEFAULT_FILES[field], ...items.filter((item) => typeof item === "string")];
  const files = [...new Set(paths.map((path) => resolve(plugin.dir, path)))]
    .filter((origin) => isWithin(plugin.dir, origin) && statOf(origin))
    .flatMap((origin) => {
      const value = readDeclaration(origin, field, edits, all);
      if (!value) return [];
      definitions.set(origin, value);
      return { origin, value, replace: (next: Json) => void definitions.set(origin, next) };
    });
  return [...files, ...inline];
}

function readDeclaration(origin: string, field: DeclaredKey, edits: PluginEdits, all: Components) {
  const { collector } = all;
  const { name, dir } = edits.plugin;
  const key = `plugins/${name}/${portablePath(dir, origin)}`;
  const group = field.replace("Servers", "");
  const candidate = { kind: "file", origin, key, alias: `${group}/${name}:*` } as const;
  edits.left.add(origin);
  if (!collector.admits(candidate)) return undefined;
  try {
    return readJson(origin, z.record(z.string(), z.unknown()));
  } catch (error) {
    if (!collector.carries(candidate, field === "hooks" ? "hook" : "mcp_server")) return undefined;
    const problem = `cannot be used. ${messageOf(error)}`;
    all.refuse(
      { name: key, origin, personal: false },
      { problem, remedy: "Fix or update the plugin." },
    );
    return undefined;
  }
}

/** Each row of the feature table is one thing, named by its first key. */
function sortOthers(edits: PluginEdits, components: Components): void {
  const { plugin, manifest, left } = edits;
  const isPath = (key: string) => /[./]/.test(key);
  const isPresent = (key: string) => {
    if (!isPath(key)) return Object.keys(manifest[key] ?? {}).length > 0;
    const path = join(plugin.dir, key);
    return key.endsWith("/") ? entriesOf(path).length > 0 : statOf(path) !== undefined;
  };
  for (const { keys, support } of FEATURES.plugin) {
    const [first = ""] = keys;
    if (support.kind !== "claude_only" || SORTED_ELSEWHERE.includes(first)) continue;
    if (!keys.some(isPresent)) continue;
    const folder = first.replace(/\/$/, "");
    const origin = join(plugin.dir, folder);
    const candidate = { kind: "file", origin, key: `plugins/${plugin.name}/${folder}` } as const;
    const isNeeded = first === "output-styles/" ? forcesStyle(edits) : support.chooses === "always";
    if (components.collector.carries(candidate, support.reason, isNeeded)) continue;
    left.add(origin);
    for (const key of keys) delete manifest[key];
  }
}

/** A plugin's other styles change nothing until the settings choose one. */
function forcesStyle({ plugin, manifest }: PluginEdits): boolean {
  return [manifest.outputStyles ?? "output-styles"]
    .flat()
    .flatMap((path) => (typeof path === "string" ? stylesIn(resolve(plugin.dir, path)) : []))
    .some(({ fields }) => flagField(fields["force-for-plugin"]));
}
