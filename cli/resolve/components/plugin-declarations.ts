import { resolve } from "node:path";
import * as z from "zod";
import { messageOf } from "../../../core/error.ts";
import { isWithin, portablePath, readJson, statOf } from "../disk.ts";
import { manifestPath } from "../plugin-manifest.ts";
import type { Plugin } from "../plugins.ts";
import { type Components, isObject } from "./components.ts";
import { holdsCredential } from "./hook-credentials.ts";

export type Json = Record<string, unknown>;

/** What must differ between a plugin's folder and its copy in the bundle. */
export interface PluginEdits {
  plugin: Plugin;
  /** Its plugin.json, with what its marketplace adds. */
  manifest: Json;
  /** By their place on this machine: the other files that define hooks or servers, as they travel. */
  definitions: Map<string, Json>;
  /** Files and folders that stay behind. */
  left: Set<string>;
  /** The files whose hooks or servers, as they were written, hold what could be a credential. */
  withCredentials: Set<string>;
}

/** One object of hooks or servers, in a file of its own or inline in plugin.json. */
export interface Declaration {
  origin: string;
  value: Json;
  replace(value: Json): void;
}

export const DEFAULT_FILES = {
  hooks: "hooks/hooks.json",
  mcpServers: ".mcp.json",
  lspServers: ".lsp.json",
};
export type DeclaredKey = keyof typeof DEFAULT_FILES;

/** Finds where a plugin defines its hooks or its servers. */
export function declarationsOf(
  field: DeclaredKey,
  edits: PluginEdits,
  all: Components,
): Declaration[] {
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
  const declarations = [...files, ...inline];
  for (const { origin, value } of declarations)
    if (all.collector.runtime === "pi" && holdsCredential(value)) edits.withCredentials.add(origin);
  return declarations;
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

export function sourceOf({ plugin }: PluginEdits, origin: string, { collector }: Components) {
  const personal = !collector.isShared(plugin.dir);
  return { origin, personal, plugin, owner: plugin.name };
}
