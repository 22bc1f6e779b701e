import { join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { FEATURES, findRow } from "../../../core/claude/features/index.ts";
import { flagField } from "../../../core/claude/frontmatter.ts";
import { entriesOf, statOf } from "../disk.ts";
import { keyIn } from "../parts.ts";
import { manifestPath } from "../plugin-manifest.ts";
import type { Plugin } from "../plugins.ts";
import { type Components, isObject, objectOf } from "./components.ts";
import {
  DEFAULT_FILES,
  type DeclaredKey,
  declarationsOf,
  type Json,
  type PluginEdits,
  sourceOf,
} from "./plugin-declarations.ts";
import { sortPluginHooks } from "./plugin-hooks.ts";
import { collectServer } from "./servers.ts";
import { stylesIn } from "./workflows-and-styles.ts";

/** Listed by name or with the plugin's options, and not as a whole. */
const SORTED_ELSEWHERE = [...Object.values(DEFAULT_FILES), "userConfig"];

/** Sorts what a plugin has besides its skills, commands and agents. */
export function sortPluginComponents(plugin: Plugin, components: Components): PluginEdits {
  const { collector } = components;
  const manifest = structuredClone(manifestOf(plugin));
  const edits: PluginEdits = {
    plugin,
    manifest,
    definitions: new Map(),
    left: new Set(),
    withCredentials: new Set(),
  };
  sortPluginHooks(edits, components);
  sortServers("mcpServers", edits, components);
  sortServers("lspServers", edits, components);
  sortOthers(edits, components);
  for (const key of Object.keys(plugin.own ?? {}).filter((key) => !findRow("plugin", key)))
    collector.dropOnce(keyIn(manifestPath(plugin.dir), "plugin.json", key), "unknown_key");
  return edits;
}

/** In a leaf there is no marketplace to complete a plugin.json, or to stand in for one. */
function manifestOf(plugin: Plugin): Json {
  const { own, entry } = plugin;
  const known = Object.entries(plugin).filter(([key, value]) => {
    const kind = findRow("plugin", key)?.support.kind;
    const isNothing = value === undefined || (Array.isArray(value) && value.length === 0);
    const isIgnored = own && /^(mcpServers|lspServers|userConfig|channels)$/.test(key);
    return kind && kind !== "nothing_unattended" && !isNothing && !isIgnored;
  });
  const hooks =
    own?.hooks && isObject(entry?.hooks) ? { hooks: [own.hooks, entry.hooks].flat() } : {};
  return { ...own, ...Object.fromEntries(known), ...hooks };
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
