import * as z from "zod";
import { gradeSchema } from "../evals/grade.ts";
import { otherWorkSchema } from "./other-work.ts";

const usageSchema = z.object({
  inputTokens: z.number(),
  outputTokens: z.number(),
  cacheReadTokens: z.number(),
  cacheWriteTokens: z.number(),
  /** Null if the price of any model that was called is unknown. */
  costUsd: z.number().nullable(),
  /** Answered model calls, those of subagents included. */
  turns: z.number(),
});

/** Something that a leaf learned, for a person to add to memory. */
const findingSchema = z.object({ title: z.string(), body: z.string() });

/** Why a pod was lost. */
export type LossCause = "evicted" | "out_of_memory" | "node_gone" | "deleted" | "crashed";

export const resultSchema = z.object({
  sessionId: z.string(),
  status: z.enum(["queued", "running", "responded", "failed", "aborted"]),
  configRef: z.string().optional(),
  /** The PromotedBundles that had this digest when the leaf was submitted. */
  bundles: z.array(z.string()).optional(),
  entry: z.string().optional(),
  /** As the client reported it. Nothing proves it. */
  submittedBy: z.string().optional(),
  labels: z.record(z.string(), z.string()).optional(),
  /** The workflow run that it is part of. */
  run: z.string().optional(),
  priority: z.number().optional(),
  /** While it waits: where it stands in its pool's line, from 1. Later leaves may still go ahead. */
  place: z.number().optional(),
  /** The leaf that it is a follow-up of. */
  continues: z.string().optional(),
  runtime: z.string().optional(),
  /** The id of the first model that it called. Subagents may have used others. */
  model: z.string().optional(),
  repoUrl: z.string().optional(),
  /** What was checked out. */
  commit: z.string().optional(),
  pool: z.string(),
  pod: z.string().optional(),
  /** The model's last message. Empty unless the model finished; a leaf may still fail on its patch. */
  text: z.string(),
  findings: z.array(findingSchema),
  /** With a repoUrl: what the leaf changed, for `git apply`. Empty if nothing. */
  patch: z.string().optional(),
  /** For a leaf that failed: the changes that could be kept, which are not all of its task. */
  partialPatch: z.string().optional(),
  /** With a repoUrl: changes on other branches, in worktrees and so on. Absent if there are none. */
  otherWork: z.array(otherWorkSchema).optional(),
  /** With `outputs`: the files that were kept, also if the leaf failed. */
  outputs: z.array(z.object({ path: z.string(), bytes: z.number() })).optional(),
  /** With an evalCase. Absent if the run says nothing about the bundle, as in an outage. */
  grade: gradeSchema.optional(),
  usage: usageSchema,
  /** For `failed` and `aborted`: a code from docs/reasons.md. */
  reason: z.string().optional(),
  /** For `sandbox_lost`: a LossCause, if the cluster gives one. For a limit: `leaf`, `run` or `day`. */
  cause: z.string().optional(),
  message: z.string().optional(),
  queuedAt: z.string(),
  startedAt: z.string().optional(),
  endedAt: z.string().optional(),
});

/** A result without its large fields, as a list gives it. */
export const summarySchema = resultSchema.omit({
  text: true,
  findings: true,
  patch: true,
  partialPatch: true,
  otherWork: true,
  outputs: true,
  grade: true,
});

/** `agent` names the subagent that an event comes from. */
const activity = { agent: z.string().optional() };

const eventBodySchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("started"), pod: z.string() }),
  z.object({ type: z.literal("text"), text: z.string(), ...activity }),
  z.object({ type: z.literal("tool_call"), tool: z.string(), input: z.string(), ...activity }),
  z.object({
    type: z.literal("tool_result"),
    tool: z.string(),
    output: z.string(),
    isError: z.boolean(),
    ...activity,
  }),
  /** A retry, a restart, or that the transcript is full. */
  z.object({ type: z.literal("notice"), message: z.string(), ...activity }),
  z.object({ type: z.literal("ended"), status: resultSchema.shape.status }),
]);

/** One line of a transcript. `id` orders the events, and is where a reader resumes. */
export const eventSchema = z.object({ id: z.int(), at: z.string() }).and(eventBodySchema);

export type Usage = z.infer<typeof usageSchema>;
export type Finding = z.infer<typeof findingSchema>;
export type LeafResult = z.infer<typeof resultSchema>;
export type LeafSummary = z.infer<typeof summarySchema>;
export type EventBody = z.infer<typeof eventBodySchema>;
export type LeafEvent = z.infer<typeof eventSchema>;

export const NO_USAGE: Usage = {
  inputTokens: 0,
  outputTokens: 0,
  cacheReadTokens: 0,
  cacheWriteTokens: 0,
  costUsd: 0,
  turns: 0,
};

export function hasEnded({ status }: Pick<LeafResult, "status">): boolean {
  return status !== "queued" && status !== "running";
}
