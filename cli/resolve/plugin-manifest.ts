import { join } from "node:path";
import * as z from "zod";
import { readJson } from "./disk.ts";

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

export function manifestPath(dir: string): string {
  return join(dir, ".claude-plugin", "plugin.json");
}
