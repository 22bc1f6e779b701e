import * as z from "zod";
import type { RuntimeName } from "../claude/features/index.ts";
import { digestSchema } from "../digest.ts";

/** Every format that has been released. 2 is 1 with `requires`, and the fields that those bring. */
export const FORMAT_VERSIONS = [1, 2] as const;

/** What the settings can forbid besides their rules. Each is also the name of a requirement. */
const restrictionSchema = z.enum([
  "confined-reads",
  "confined-writes",
  "no-embedded-commands",
  "plan-mode",
]);

/** A skill, slash command or agent, with its frontmatter parsed, so that no reader parses it again. */
const definitionSchema = z.strictObject({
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
  effort: z.string().optional(),
  /** For an agent: its limit of turns, the skills that it starts with, and its memory's folder. */
  maxTurns: z.int().min(1).optional(),
  skills: z.array(z.string()).optional(),
  memory: z.string().optional(),
  /** For an agent whose permissionMode is `plan`. */
  planMode: z.literal(true).optional(),
});

const contextFileSchema = z.strictObject({
  path: z.string(),
  /** The byte of the file at which the text after any frontmatter starts. */
  bodyOffset: z.int().min(0),
  /** Globs. The file loads only after the model reads a matching file. */
  paths: z.array(z.string()).optional(),
});

/** What only Claude Code can use. A bundle that has this runs on the `claude` runtime. */
const claudeSchema = z.strictObject({
  /** What Pi could not honour, by the names that `--deny` takes. Empty if the author chose this. */
  neededBy: z.array(z.string()),
  /** For each scope, a private file with the keys that travel. Their `env` is the manifest's. */
  settings: z.partialRecord(z.enum(["user", "project", "local"]), z.string()),
  /** A private file in the form of .mcp.json, with the servers of every scope but the plugins'. */
  mcpServers: z.string().optional(),
  /** `plugins/NAME` is each of these, whole. `id` is NAME@MARKETPLACE, as settings name it. */
  plugins: z.array(z.strictObject({ name: z.string(), id: z.string() })),
  /**
   * Scripts of hooks and servers, saved workflows and output styles. `files/user/REST` stands for
   * ~/.claude/REST, and `files/project/REST` for REST in the project.
   */
  files: z.array(z.string()),
  /** Each hook, server, plugin and setting by the name that `--deny` takes, to tell which changed. */
  components: z.array(z.strictObject({ name: z.string(), hash: digestSchema })).optional(),
});

/** A case of `.claude/evals/`. Its files say the rest, and only the harness reads them. */
export const evalCaseSchema = z.strictObject({
  name: z.string().min(1),
  /** Its folder in the bundle. */
  path: z.string().startsWith("evals/"),
  runs: z.int().min(1).max(50),
});

/** Strict throughout: a field that a reader does not know would be lost without a word. */
export const manifestSchema = z.strictObject({
  formatVersion: z.literal(FORMAT_VERSIONS),
  /** The features that a runtime must have to run the bundle. See requirements.ts. */
  requires: z.array(z.string()).optional(),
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
  /** The settings' effortLevel. */
  effort: z.string().optional(),
  /** The file with the settings' `env`. */
  env: z.string().optional(),
  /** The files with the settings' `permissions.ask`. */
  askRules: z.array(z.string()).optional(),
  restrictions: z.array(restrictionSchema).optional(),
  /** Files under a `.claude` that a command, agent or skill names, such as scripts and templates. */
  namedFiles: z.array(z.string()).optional(),
  /** Programs that the pool must have. */
  programs: z.array(z.string()).optional(),
  claude: claudeSchema.optional(),
  evals: z.array(evalCaseSchema).min(1).optional(),
  /** Every part after the manifest's own, in order. `size` is its uncompressed length. */
  parts: z.array(z.strictObject({ name: z.string(), hash: digestSchema, size: z.int().min(1) })),
});

export type Definition = z.infer<typeof definitionSchema>;
export type Manifest = z.infer<typeof manifestSchema>;
export type ClaudeContents = z.infer<typeof claudeSchema>;
export type EvalCaseRef = z.infer<typeof evalCaseSchema>;
export type Restriction = z.infer<typeof restrictionSchema>;
export type PartRef = Manifest["parts"][number];

/** What a manifest says besides the fields that packing derives. */
export type Contents = Omit<Manifest, "formatVersion" | "requires" | "parts">;

/**
 * Finds what `/name` runs. As in Claude Code, a skill beats a command, and a plugin's name may be
 * left out. Where two plugins have the name, neither is guessed.
 */
export function findEntry(contents: Contents, name: string): Definition | undefined {
  const bare = name.replace(/^\//, "");
  const [inPlugin, ...others] = pluginEntriesNamed(contents, bare);
  return (
    contents.skills.find((skill) => skill.name === bare) ??
    contents.commands.find((command) => command.name === bare) ??
    contents.skills.find((skill) => skill.alias === bare) ??
    (others.length === 0 ? inPlugin : undefined)
  );
}

function pluginEntriesNamed({ skills, commands }: Contents, bare: string): Definition[] {
  return [...skills, ...commands].filter(
    ({ plugin, name, alias }) => plugin && [name, alias].includes(`${plugin}:${bare}`),
  );
}

export function runtimeOf(contents: Contents | undefined): RuntimeName {
  return contents?.claude ? "claude" : "pi";
}

export function namedPaths(contents: Contents): string[] {
  const { skills, commands, agents, context, claude } = contents;
  return [
    [...skills, ...commands, ...agents, ...context].map((item) => item.path),
    contents.systemPrompt,
    contents.appendSystemPrompt,
    contents.memory,
    contents.env,
    contents.askRules,
    contents.namedFiles,
    Object.values(claude?.settings ?? {}),
    claude?.mcpServers,
    claude?.files,
  ].flatMap((paths) => paths ?? []);
}
