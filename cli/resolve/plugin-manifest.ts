import { join } from "node:path";
import * as z from "zod";
import { FEATURES, findRow } from "../../core/claude/features/index.ts";
import type { Collector } from "./collector.ts";
import { readJson, statOf } from "./disk.ts";
import { keyIn, whyBehind } from "./parts.ts";

/** What a plugin.json and a marketplace's entry can both say, given what counts as a path. */
function componentsSchema(path: z.ZodString, agentPath = path) {
  const oneOrMore = (one: z.ZodString) =>
    z.preprocess((value) => (typeof value === "string" ? [value] : value), z.array(one));
  const namedCommand = z.object({
    source: path.optional(),
    content: z.string().optional(),
    description: z.string().optional(),
    argumentHint: z.string().optional(),
    model: z.string().optional(),
  });
  return z.looseObject({
    name: z.string(),
    skills: oneOrMore(path).optional(),
    commands: z.union([oneOrMore(path), z.record(z.string(), namedCommand)]).optional(),
    agents: oneOrMore(agentPath).optional(),
  });
}

/** Claude Code is lenient with a marketplace's entry. */
export const entrySchema = componentsSchema(z.string());

const relativePath = z.string().regex(/^\.(\/|$)/, 'must start with "./"');
const pathsOrInline = z
  .unknown()
  .refine(
    (value) =>
      [value]
        .flat()
        .every((item) => (typeof item === "object" ? item : relativePath.safeParse(item).success)),
    'must be an object, or a path that starts with "./"',
  )
  .optional();

/** A plugin whose own manifest breaks one of these rules does not load at all. */
const manifestSchema = componentsSchema(
  relativePath,
  relativePath.endsWith(".md", "must name a .md file"),
).extend({
  version: z.string().optional(),
  dependencies: z.array(z.union([z.string(), z.looseObject({ name: z.string() })])).optional(),
  hooks: pathsOrInline,
  mcpServers: pathsOrInline,
  lspServers: pathsOrInline,
  outputStyles: pathsOrInline,
  workflows: pathsOrInline,
});

export type Components = z.infer<typeof entrySchema>;
export type PluginManifest = z.infer<typeof manifestSchema>;

export function readManifest(dir: string): PluginManifest | undefined {
  return readJson(manifestPath(dir), manifestSchema);
}

function manifestPath(dir: string): string {
  return join(dir, ".claude-plugin", "plugin.json");
}

/** Lists what a plugin has, in its folder or declared, and a leaf goes without. */
export function dropComponents(
  dir: string,
  declared: Components,
  own: PluginManifest | undefined,
  collector: Collector,
): void {
  const isPath = (key: string) => /[./]/.test(key);
  const reasonFor = (key: string) => {
    if (isPath(key)) return statOf(join(dir, key)) && whyBehind("plugin", key);
    return whyBehind("plugin", key, declared[key] ?? null);
  };
  for (const { keys } of FEATURES.plugin) {
    const reason = keys.map(reasonFor).find(Boolean);
    if (!reason) continue;
    const name = (keys[0] ?? "").replace(/\/$/, "");
    const key = `plugins/${declared.name}/${name}`;
    collector.drop({ kind: "file", origin: join(dir, name), key }, reason);
  }
  for (const key of Object.keys(own ?? {}).filter((key) => !findRow("plugin", key)))
    collector.dropOnce(keyIn(manifestPath(dir), "plugin.json", key), "unknown_key");
}
