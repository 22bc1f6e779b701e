import * as z from "zod";
import { EFFORTS } from "../claude/efforts.ts";
import { digestSchema } from "../digest.ts";
import { nameSchema } from "../lockfile.ts";
import { inputsSchema, outputsSchema } from "./files.ts";
import { labelsSchema } from "./labels.ts";

export const MAX_ENVELOPE_BYTES = 1024 * 1024;
/** For all that a leaf changes, and for the patches that it is given. */
export const MAX_PATCH_BYTES = 8 * 1024 * 1024;
export const MAX_PRIORITY = 100;
const MAX_TEXT = 500_000;

export const sessionIdSchema = z
  .string()
  .regex(/^[\w.:@/-]{1,200}$/, "must be 1 to 200 letters, digits or any of _ . : @ / -");

const text = z
  .string()
  .max(MAX_TEXT)
  .regex(/^[^\0]*$/, "must not hold a NUL byte");
const label = z.string().min(1).max(256);

/** Git also reads local paths and `ext::command` as repositories. */
const repoUrlSchema = z
  .url({ protocol: /^https?$/, error: "must be an http or https URL" })
  .max(2048)
  .refine(
    (url) => !/^[^/]*\/\/[^/]*@/.test(url),
    "must not hold credentials: give the pool a token instead",
  );

const patchesSchema = z
  .array(z.string().min(1))
  .max(10_000)
  .refine(
    (patches) => Buffer.byteLength(patches.join("")) <= MAX_PATCH_BYTES,
    "must have at most 8 MiB in all",
  );

/** For each field, those that cannot be given with it. */
const EXCLUSIONS = [
  ["continues", ["startPatches", "applyPatches", "startCheck", "evalCase"]],
  ["inputs", ["applyPatches", "startCheck", "evalCase"]],
  ["outputs", ["applyPatches", "startCheck", "evalCase"]],
  ["prompt", ["entry", "arguments"]],
  ["startCheck", ["prompt", "entry", "arguments"]],
  ["applyPatches", ["prompt", "entry", "arguments", "startCheck"]],
  // A case starts in an empty folder, also because a checkout may hold its graders.
  [
    "evalCase",
    ["prompt", "entry", "arguments", "startCheck", "repoUrl", "maxTurns", "timeoutSeconds"],
  ],
] as const;

/** For each field, the one without which it means nothing. */
const NEEDS = [
  ["firstRun", "run"],
  ["maxRunCostUsd", "run"],
  ["ref", "repoUrl"],
  ["repoInstructions", "repoUrl"],
  ["startPatches", "repoUrl"],
  ["applyPatches", "repoUrl"],
  ["casesFrom", "evalCase"],
] as const;

/** Says what an envelope lacks for the leaf to have something to do. */
function missingTask(has: (field: string) => boolean) {
  if (has("continues")) {
    const message = "is required: say how to go on";
    return has("prompt") || has("entry") ? undefined : { field: "prompt", message };
  }
  if (has("configRef") || has("prompt") || has("applyPatches")) return undefined;
  const needsBundle = has("entry") || has("startCheck") || has("evalCase");
  const message = "is required: give a prompt or a configRef";
  return { field: needsBundle ? "configRef" : "prompt", message };
}

/** What `POST /runs` takes. An unknown field is refused: a misspelt configRef must not run plain. */
export const envelopeSchema = z
  .strictObject({
    /** The idempotency key: the same envelope gives the same result, and another one gets 409. */
    sessionId: sessionIdSchema,
    kind: z.literal("prompt"),
    /** The bundle. Without one the leaf is plain Pi. */
    configRef: digestSchema.optional(),
    /** Sent as it is. With neither this nor `entry`, the bundle's default entry runs. */
    prompt: text.regex(/\S/, "must not be blank").optional(),
    /** A command or skill of the bundle. */
    entry: label.optional(),
    /** What a user would type after the entry's name. */
    arguments: text.optional(),
    pool: nameSchema.optional(),
    /** One of the bundle's agents, whose prompt, tools and model the whole leaf takes. */
    agentType: label.optional(),
    model: label.optional(),
    effort: z.enum(EFFORTS).optional(),
    maxTurns: z.int().min(1).max(10_000).optional(),
    /** In US dollars, for the leaf and all its subagents. The installation has a default and a ceiling. */
    maxCostUsd: z.number().positive().optional(),
    /** The workflow run that the leaf belongs to. */
    run: sessionIdSchema.optional(),
    /** If `run` resumes others: the first of them, whose spending they all share. */
    firstRun: sessionIdSchema.optional(),
    /** For all the leaves of `run` together, those that have ended too. */
    maxRunCostUsd: z.number().positive().optional(),
    /** A higher one leaves the line first. The default is 0. */
    priority: z.int().min(-MAX_PRIORITY).max(MAX_PRIORITY).optional(),
    /** False withholds the tool that starts subagents. */
    subagents: z.boolean().optional(),
    /** False withholds every tool, so the leaf can only answer. */
    tools: z.boolean().optional(),
    /** Counts from when the leaf leaves the queue. */
    timeoutSeconds: z.int().min(1).max(86_400).optional(),
    repoUrl: repoUrlSchema.optional(),
    /** A branch, tag, commit or full ref. Defaults to the repository's HEAD. */
    ref: label
      .regex(/^[^-+\s:~^?*[\\\p{Cc}][^\s:~^?*[\\\p{Cc}]*$/u, "must be a git ref")
      .optional(),
    /** Uncommitted changes that the checkout starts with. The result's patch applies after them. */
    startPatches: patchesSchema.optional(),
    /** In place of a prompt: the leaf's only work is to merge these, and no model is called. */
    applyPatches: patchesSchema.optional(),
    /** Files that the working directory starts with. They are no part of a patch. */
    inputs: inputsSchema.optional(),
    /** Paths and globs in the working directory. Each must match a file, and those files are kept. */
    outputs: outputsSchema.optional(),
    /** An ended leaf, whose conversation and files this one starts from. */
    continues: sessionIdSchema.optional(),
    /** Only loads the bundle in a pod, with no model call, and fails if it does not start. */
    startCheck: z.literal(true).optional(),
    /** Runs this case of the bundle once, and gives the result a grade. The case sets the rest. */
    evalCase: label.optional(),
    /** The revision that has that case, so that two revisions can be compared on the same one. */
    casesFrom: digestSchema.optional(),
    /** Kept in the leaf's record, to find it and to add up usage by. */
    labels: labelsSchema.optional(),
    /** Where the default branch and the bundle have the same instruction file, load the branch's. */
    repoInstructions: z.boolean().optional(),
    /** Answer at once, instead of when the leaf has ended. */
    async: z.boolean().optional(),
  })
  .superRefine((envelope, context) => {
    const has = (field: string) => Reflect.get(envelope, field) !== undefined;
    const refuse = (field: string, message: string) =>
      context.addIssue({ code: "custom", path: [field], message });
    for (const [given, others] of EXCLUSIONS) {
      const conflicting = has(given) ? others.filter(has) : [];
      for (const field of conflicting) refuse(field, `cannot be given with ${given}`);
    }
    const missing = missingTask(has);
    if (missing) refuse(missing.field, missing.message);
    for (const [field, needed] of NEEDS) {
      if (has(field) && !has(needed)) refuse(field, `needs ${needed}`);
    }
  });

export type LeafEnvelope = z.infer<typeof envelopeSchema>;

/** A check may run a revision that is not admitted yet. */
export function isCheck({ startCheck, evalCase }: LeafEnvelope): boolean {
  return startCheck === true || evalCase !== undefined;
}

/** Starts the sessionId of each check that the operator asks for. */
export const GATE_PREFIX = "check/";

export type Attachments = Pick<LeafEnvelope, "startPatches" | "applyPatches" | "inputs">;

/** Attachments have limits of their own, and are not kept once the leaf has ended. */
export function splitAttachments<Envelope extends Attachments>(envelope: Envelope) {
  const { startPatches, applyPatches, inputs, ...kept } = envelope;
  return { kept, attachments: { startPatches, applyPatches, inputs } satisfies Attachments };
}

export function callsModel({ startCheck, applyPatches }: Partial<LeafEnvelope>): boolean {
  return !startCheck && !applyPatches;
}
