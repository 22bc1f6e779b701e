import * as z from "zod";
import { ENV_PATH, parseEnv } from "./bundle/env.ts";
import type { Definition, Manifest } from "./bundle/manifest.ts";
import { comparePaths, partOf } from "./bundle/paths.ts";
import { digestOf, digestSchema } from "./digest.ts";
import { checkSettingsSchema } from "./resource/checks.ts";

export const LOCKFILE_VERSION = 1;

/** A DNS label: valid as a resource's name, as a label's value and inside a Redis key. */
export const nameSchema = z
  .string()
  .max(63)
  .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/, "must be lower-case letters, digits and dashes");

const names = (description: string) => z.array(z.string()).describe(description);

const optionsSchema = z.object({
  name: nameSchema.describe("The name of the PromotedBundle."),
  entry: z.string().optional().describe("The command or skill that a leaf runs by default."),
  pool: nameSchema.optional().describe("The pool that the bundle is pushed to."),
  oci: z.string().optional().describe("Becomes spec.source.oci.repository."),
  pullSecret: z.string().optional().describe("Becomes spec.source.oci.pullSecret."),
  scope: z.string().optional().describe("all, or project for the repository alone."),
  mode: z.string().optional().describe("unattended, or attended if someone answers questions."),
  runtime: z.string().optional().describe("pi or claude, if the build may not choose."),
  requireBinary: names(
    "Programs that the pool must have, besides those that are found.",
  ).optional(),
  deny: names("Patterns for what stays behind, besides those in promote.deny.").optional(),
  checkThreshold: checkSettingsSchema.shape.threshold.describe("Becomes spec.checks.threshold."),
  checkRuns: checkSettingsSchema.shape.runs.describe("Becomes spec.checks.runs."),
  checkCost: checkSettingsSchema.shape.maxCostUsd.describe("Becomes spec.checks.maxCostUsd."),
  memory: z.boolean().optional().describe("False if memory stays behind."),
  memoryDir: z.string().optional().describe("The project's folder that memory is read from."),
  systemPrompt: z.string().optional().describe("The file that replaces the system prompt."),
  appendSystemPrompt: names("The files that are appended to the system prompt.").optional(),
  dropInteractive: z
    .boolean()
    .optional()
    .describe("Whether skills that ask questions stay behind."),
  strict: z.boolean().optional().describe("Whether warnings block."),
  inventory: z.string().optional().describe("The file that lists a custom image's programs."),
  acceptSecret: names("Fingerprints of secret-scan hits that were reviewed as false.").optional(),
});

const gitPlaceSchema = z.object({
  source: z.string().describe("The repository's URL, without any login."),
  ref: z.string().optional().describe("The branch or tag that an update follows."),
  path: z.string().optional().describe("The catalog or folder, if it is not in the usual place."),
  commit: z
    .string()
    .regex(/^[0-9a-f]{40}$/, "must be 40 hex digits")
    .describe("The pinned commit."),
});

export const pluginPinSchema = z.object({
  name: z.string().describe("NAME@MARKETPLACE, as the setting enabledPlugins has it."),
  marketplace: gitPlaceSchema
    .optional()
    .describe("Its marketplace, unless the project holds that."),
  repository: gitPlaceSchema.optional().describe("Its own repository, if it has one."),
  hash: digestSchema.describe("The hash of its files and of its entry in the marketplace."),
});

/** Also the schema of `spec.lockfile`, so it keeps to what a structural CRD schema can express. */
export const lockfileSchema = z.object({
  lockfileVersion: z.int().min(1).describe("The version of the lockfile's format."),
  digest: digestSchema.describe("The bundle that this lockfile describes."),
  options: optionsSchema.describe("The options of the build, which the next build reuses."),
  builtWith: z
    .object({
      harness: z.string().describe("The version of promote and its harness."),
      pi: z.string().describe("The version of the Pi runtime."),
    })
    .describe("What the bundle was built against. For information only."),
  runtime: z
    .object({
      name: z.string().describe("The runtime of the bundle's leaves."),
      neededBy: names("What Pi could not honour. Empty if the option runtime chose."),
    })
    .optional()
    .describe("Absent for a bundle that runs on Pi."),
  sandboxImage: z.string().describe("The sandbox image that the bundle expects."),
  binaries: names("The programs that the bundle was seen to run."),
  skills: z
    .array(
      z.object({
        name: z.string().describe("The name that invokes it."),
        source: z.string().describe("user, project or plugin."),
        hash: digestSchema.describe("The hash of the part that holds its folder."),
      }),
    )
    .describe("The skills that travel."),
  commands: names("The slash commands that travel."),
  agents: names("The subagents that travel."),
  context: names("The instruction files that travel, in the order in which they load."),
  memory: names("The memory files that travel."),
  agentMemory: names("The notes of agents that travel.").optional(),
  namedFiles: names(
    "The files under a .claude that travel because something names them.",
  ).optional(),
  env: names("The variables of the setting env that a leaf has. Never their values.").optional(),
  effortHash: digestSchema
    .optional()
    .describe("The hash of the setting effortLevel, if it travels."),
  restrictions: names("What the settings forbid a leaf, besides their rules.").optional(),
  evals: names("The eval cases that a revision must pass.").optional(),
  components: z
    .array(
      z.object({
        name: z.string().describe("The name that --deny takes."),
        hash: digestSchema.describe("The hash of its definition and its files."),
      }),
    )
    .optional()
    .describe("The hooks, servers, plugins, workflows and settings that travel for Claude Code."),
  plugins: z
    .array(pluginPinSchema)
    .optional()
    .describe("The plugins that the project scope takes from git."),
  requiredPrograms: names("The programs that the pool must have.").optional(),
  parts: z
    .array(
      z.object({
        name: z.string().describe("Its folder in the bundle."),
        hash: digestSchema.describe("The hash of the part."),
      }),
    )
    .optional()
    .describe("The parts that hold no skill, so that drift in one can be named."),
  personalFiles: z
    .int()
    .optional()
    .describe("How many files come from the builder's own configuration, not the repository."),
  deniedPrivately: z
    .int()
    .optional()
    .describe("How many things the builder's own promote.deny keeps back. They are not named."),
  dropped: z
    .array(
      z.object({
        name: z.string().describe("What stays behind."),
        reason: z.string().describe("The reason code."),
      }),
    )
    .describe("What Claude Code has on the laptop, and the bundle does not."),
});

export type Lockfile = z.infer<typeof lockfileSchema>;
export type PluginPin = z.infer<typeof pluginPinSchema>;
export type LockedOptions = Lockfile["options"];

/** The fields of a lockfile that follow from the bundle, and that the operator checks against it. */
export function describeBundle(manifest: Manifest) {
  const hashes = new Map(manifest.parts.map((part) => [part.name, part.hash]));
  const nameOf = (definition: Definition) => definition.name;
  const withinFolder = (path: string) => path.slice(path.indexOf("/") + 1);
  return {
    skills: manifest.skills.map(({ name, source, path }) => ({
      name,
      source,
      hash: hashes.get(partOf(path)) ?? "",
    })),
    commands: manifest.commands.map(nameOf),
    agents: manifest.agents.map(nameOf),
    context: manifest.context.map((file) => withinFolder(file.path)),
    memory: manifest.memory.map(withinFolder),
  } satisfies Partial<Lockfile>;
}

/** The fields that format 2 added. They are for people and for `diff`, and absent when empty. */
export function describeAdditions(
  { namedFiles = [], effort, restrictions, evals, claude, programs }: Manifest,
  files: { path: string; data?: Buffer }[],
) {
  const under = (folder: string, paths: string[]) =>
    paths.filter((path) => path.startsWith(folder)).map((path) => path.slice(folder.length));
  const unlessEmpty = (list: string[]) => (list.length > 0 ? list.sort(comparePaths) : undefined);
  const env = files.find(({ path }) => path === ENV_PATH);
  const paths = files.map(({ path }) => path);
  return {
    agentMemory: unlessEmpty(under("context/agent-memory/", paths)),
    namedFiles: unlessEmpty(under("context/", namedFiles)),
    env: env?.data && Object.keys(parseEnv(env.data)),
    effortHash: effort === undefined ? undefined : digestOf(effort),
    restrictions,
    evals: evals?.map(({ name }) => name),
    runtime: claude && { name: "claude", neededBy: claude.neededBy },
    components: claude?.components,
    requiredPrograms: programs,
  } satisfies Partial<Lockfile>;
}

/** JSON with one line for each row, so that a diff shows one line for each change. */
export function formatLockfile(lockfile: Lockfile): string {
  const set = Object.entries(lockfileSchema.parse(lockfile)).filter(
    ([, value]) => value !== undefined,
  );
  const fields = set.map(([key, value]) => {
    const text =
      Array.isArray(value) && value.length > 0
        ? `[\n${value.map((row) => `    ${oneLine(row)}`).join(",\n")}\n  ]`
        : oneLine(value);
    return `  "${key}": ${text}`;
  });
  return `{\n${fields.join(",\n")}\n}\n`;
}

function oneLine(value: unknown): string {
  return JSON.stringify(value, null, 1).replace(/\n */g, " ");
}
