import * as z from "zod";
import { digestSchema } from "../digest.ts";

export const FORMAT_VERSION = 1;

/** A skill, slash command or agent, with its frontmatter parsed, so that no reader parses it again. */
const definitionSchema = z.object({
  /** What a user types after `/`, such as `plan`, `ns:command` or `plugin:skill`. */
  name: z.string(),
  /** The Markdown file in the bundle. A skill's folder is the one that holds it. */
  path: z.string(),
  source: z.enum(["user", "project", "plugin"]),
  /** The plugin that it comes from. `plugins/<plugin>` is then its CLAUDE_PLUGIN_ROOT. */
  plugin: z.string().optional(),
  description: z.string(),
  /** The byte of the file at which the text after the frontmatter starts. */
  bodyOffset: z.int().min(0),
  /** A skill's frontmatter name, where it differs from its folder. */
  alias: z.string().optional(),
  argumentHint: z.string().optional(),
  /** Names for the positional arguments. */
  arguments: z.array(z.string()).optional(),
  model: z.string().optional(),
  /** An agent's tools, by Claude Code's names. Absent means all. */
  tools: z.array(z.string()).optional(),
  disallowedTools: z.array(z.string()).optional(),
  disableModelInvocation: z.boolean().optional(),
  /** Globs. The model is shown the skill only after it reads a matching file. */
  paths: z.array(z.string()).optional(),
});

const contextFileSchema = z.object({
  path: z.string(),
  /** The byte of the file at which the text after any frontmatter starts. */
  bodyOffset: z.int().min(0),
  /** Globs. The file loads only after the model reads a matching file. */
  paths: z.array(z.string()).optional(),
});

export const manifestSchema = z.object({
  formatVersion: z.literal(FORMAT_VERSION),
  /** The command or skill that a leaf runs by default. */
  entry: z.string().optional(),
  skills: z.array(definitionSchema),
  commands: z.array(definitionSchema),
  agents: z.array(definitionSchema),
  /** Instruction files, in the order in which Claude Code loads them. */
  context: z.array(contextFileSchema),
  /** The file that replaces the system prompt. */
  systemPrompt: z.string().optional(),
  /** Files that are appended to the system prompt, in order. */
  appendSystemPrompt: z.array(z.string()),
  memory: z.array(z.string()),
  /** Every part after the manifest's own, in order. `size` is its uncompressed length. */
  parts: z.array(z.object({ name: z.string(), hash: digestSchema, size: z.int().min(1) })),
});

export type Definition = z.infer<typeof definitionSchema>;
export type Manifest = z.infer<typeof manifestSchema>;
export type PartRef = Manifest["parts"][number];

/** What a manifest says besides the fields that packing derives. */
export type Contents = Omit<Manifest, "formatVersion" | "parts">;

/** Finds what `/name` runs. As in Claude Code, a skill beats a command. */
export function findEntry(contents: Contents, name: string): Definition | undefined {
  const bare = name.replace(/^\//, "");
  return (
    contents.skills.find((skill) => skill.name === bare) ??
    contents.commands.find((command) => command.name === bare) ??
    contents.skills.find((skill) => skill.alias === bare)
  );
}

export function namedPaths(contents: Contents): string[] {
  const { skills, commands, agents, context, systemPrompt, appendSystemPrompt, memory } = contents;
  return [
    ...[...skills, ...commands, ...agents, ...context].map((item) => item.path),
    ...(systemPrompt === undefined ? [] : [systemPrompt]),
    ...appendSystemPrompt,
    ...memory,
  ];
}
