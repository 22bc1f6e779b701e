import * as z from "zod";
import { otherWorkSchema } from "../../core/leaf/other-work.ts";

/** Raised only for a change that an older reader would misread. New fields and events are not. */
export const JOURNAL_VERSION = 1;

const failure = z.object({ code: z.string(), message: z.string() });
const ending = {
  status: z.enum(["succeeded", "failed", "cancelled"]),
  durationMs: z.number(),
  /** Absent where the harness reports none. */
  costUsd: z.number().optional(),
  result: z.unknown().optional(),
  error: failure.optional(),
};

/** The options of `promote workflow run` that a resume takes over, besides those in `run.start`. */
export const recordedOptionsSchema = z
  .object({
    model: z.string(),
    pool: z.string(),
    label: z.array(z.string()),
    priority: z.int(),
    maxAgents: z.int(),
    concurrency: z.int(),
    maxCost: z.number(),
    timeout: z.number(),
    agentTimeout: z.number(),
    checkout: z.boolean(),
    repo: z.string(),
    ref: z.string(),
    fullAccess: z.boolean(),
    subscriptionOnly: z.boolean(),
    allowApiBilling: z.boolean(),
    kubeconfig: z.string(),
    context: z.string(),
    namespace: z.string(),
  })
  .partial();

export type RecordedOptions = z.infer<typeof recordedOptionsSchema>;

/** Agents and stages are numbered from 1 in each run. */
export const eventSchemas = {
  "run.start": z.object({
    version: z.int(),
    runId: z.string(),
    name: z.string(),
    script: z.string(),
    args: z.unknown().optional(),
    harness: z.string(),
    digest: z.string().optional(),
    options: recordedOptionsSchema.optional(),
    resumedFrom: z.string().optional(),
    pid: z.int(),
  }),
  /** Under --repo: the commit that the run's leaves start from. */
  checkout: z.object({ repoUrl: z.string(), ref: z.string().optional(), commit: z.string() }),
  "run.end": z.object({
    ...ending,
    /** Under --repo: the changes of all its agents. */
    patch: z.string().optional(),
  }),
  "stage.start": z.object({ stage: z.int(), name: z.string() }),
  "stage.end": z.object({ stage: z.int(), ...ending }),
  /** The script has asked for the agent. It waits for a slot until its first attempt. */
  "agent.start": z.object({
    agent: z.int(),
    key: z.string(),
    stage: z.string(),
    label: z.string(),
    harness: z.string(),
    model: z.string().optional(),
    entry: z.string().optional(),
    prompt: z.string(),
  }),
  "agent.end": z.object({
    agent: z.int(),
    ...ending,
    childId: z.string().optional(),
    findings: z.array(z.unknown()).optional(),
    patch: z.string().optional(),
    otherWork: z.array(otherWorkSchema).optional(),
    /** It failed because some of its changes could not be given. */
    leftWork: z.boolean().optional(),
    /** The run in which the agent really ran. */
    replayedFrom: z.string().optional(),
  }),
  "attempt.start": z.object({ agent: z.int(), childId: z.string().optional() }),
  "attempt.end": z.object({
    agent: z.int(),
    childId: z.string().optional(),
    durationMs: z.number(),
    /** How much of that a leaf waited for a pod. */
    queuedMs: z.number().optional(),
    costUsd: z.number().optional(),
    tokens: z.object({ input: z.number(), output: z.number() }).optional(),
    /** Tool calls that the child was refused. */
    denied: z.array(z.string()).optional(),
    error: failure.optional(),
    /** The reply, if it was not accepted. */
    text: z.string().optional(),
  }),
  log: z.object({ level: z.enum(["info", "notice", "warning"]), message: z.string() }),
};

type Schemas = typeof eventSchemas;
export type Fields<Type extends keyof Schemas> = z.infer<Schemas[Type]>;
export type NewEvent = { [Type in keyof Schemas]: { type: Type } & Fields<Type> }[keyof Schemas];
/** `at` is in milliseconds since 1970. */
export type JournalEvent = NewEvent & { at: number };
export type Failure = z.infer<typeof failure>;
