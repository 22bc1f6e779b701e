import * as z from "zod";
import { MiB } from "../bundle/limits.ts";
import { digestSchema } from "../digest.ts";
import { shortTextSchema } from "../leaf/labels.ts";

// What the CLI, the harness and a run's own pod tell each other about workflow runs that are
// Kubernetes Jobs, and about schedules. To the harness, a journal is only lines of text.

/** A detached run's files, args and options together, as JSON. */
export const MAX_REQUEST_BYTES = 4 * MiB;
/** A schedule's are an annotation. Kubernetes allows 256 KiB, and `kubectl apply` adds an escaped copy. */
export const MAX_SCHEDULE_BYTES = 100 * 1024;
/** One event of a journal, which may hold an agent's patches. */
export const MAX_EVENT_BYTES = 32 * MiB;

/** The exit codes of a run's pod that the Job acts on. Any other counts as a crash. */
export const POD_EXIT = { runFailed: 65, interrupted: 75 } as const;

export const runIdSchema = z.string().regex(/^\d{8}-\d{6}-[0-9a-f]{6}$/, "must be a run's id");

/** Kubernetes adds 11 characters to a CronJob's name for each Job. */
export const scheduleNameSchema = z
  .string()
  .regex(
    /^[a-z0-9]([-a-z0-9]{0,50}[a-z0-9])?$/,
    "must be at most 52 lower-case letters, digits and hyphens, with no hyphen at either end",
  );

/** Such as 20270102-154500-9f3a1c, in UTC. */
export function runIdOf(time: Date, hexDigits: string): string {
  const stamp = time.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
  return `${stamp}-${hexDigits.slice(0, 6)}`;
}

const relativePath = z
  .string()
  .refine((path) => !/^\/|\0|(^|\/)\.\.(\/|$)/.test(path), "must stay inside the run's folder");

/** A script and the files that go with it, laid out in one folder as they were on the laptop. */
const sentScriptSchema = z.strictObject({
  name: z.string(),
  path: relativePath,
  /** Where the script starts. */
  cwd: relativePath,
  /** Where `workflow(NAME)` looks for another script. */
  dirs: z.array(z.object({ path: relativePath, plugin: z.string().optional() })),
  files: z.record(relativePath, z.string()),
});

/** All that a run needs. A schedule holds one, and makes a run of it each time. */
export const runRequestSchema = z.strictObject({
  /** A PromotedBundle's name, or a digest. It is resolved once for each run. */
  bundle: z.string().min(1),
  /** The entry that the script runs, if it was made for nothing else. */
  entry: z.string().optional(),
  args: z.unknown().optional(),
  /** The options of `promote workflow run`, by their names in camel case. */
  options: z.looseObject({ pool: z.string().optional() }),
  /** As the API server names them to their CLI. It is reported, and not proven. */
  submittedBy: shortTextSchema.optional(),
  script: sentScriptSchema,
});

const failureSchema = z.object({
  code: z.string(),
  // The journal has all of it.
  message: z.string().transform((message) => message.slice(0, 1000)),
});

export const endingSchema = z.object({
  status: z.enum(["succeeded", "failed", "cancelled"]),
  error: failureSchema.optional(),
});

/** What the run's pod reports, so that a list need not read journals. */
export const progressSchema = z.object({
  costUsd: z.number().optional(),
  /** How many agents have each status. */
  agents: z.record(z.string(), z.int()),
  /** How many stages have thrown. */
  failedStages: z.int().optional(),
  /** The leaves that have been started and have not been seen to end. */
  leaves: z.array(z.string()),
});

/** Times are in milliseconds since 1970. */
export const runRecordSchema = z.object({
  runId: runIdSchema,
  name: z.string(),
  script: z.string(),
  /** The name of its Job. */
  job: z.string(),
  /** Absent for a scheduled run whose bundle could not be run. */
  digest: digestSchema.optional(),
  pool: z.string().optional(),
  schedule: z.string().optional(),
  resumedFrom: z.string().optional(),
  submittedBy: z.string().optional(),
  /** Runs of one series never overlap: those of a schedule, or a run and its resumes. */
  series: z.string(),
  createdAt: z.number(),
  /** How many pods have worked on it. */
  pods: z.int().default(0),
  /** When a pod last gave a sign of life. */
  seenAt: z.number().optional(),
  /** Why no pod works on it now. */
  waiting: z.string().optional(),
  cancelledAt: z.number().optional(),
  progress: progressSchema.optional(),
  ending: endingSchema.extend({ at: z.number() }).optional(),
  /** Its journal was dropped to make room, all but the last event. */
  trimmed: z.boolean().optional(),
});

export const submissionSchema = z.strictObject({
  /** The idempotency key. */
  runId: runIdSchema,
  resumedFrom: runIdSchema.optional(),
  request: runRequestSchema,
});

export const appendSchema = z.object({
  runId: runIdSchema,
  /** As in the claim. Only the latest claimant may write. */
  writer: z.string(),
  /** How many lines come before these, so that a request that is repeated adds them once. */
  after: z.int().min(0),
  lines: z.array(z.string()),
  progress: progressSchema.optional(),
  ending: endingSchema.optional(),
});

export const newScheduleSchema = z.strictObject({
  name: scheduleNameSchema,
  cron: z.string().max(200),
  timeZone: z.string().max(100),
  request: runRequestSchema,
  replace: z.boolean().optional(),
  /** Check it and give its CronJob, but create nothing. */
  dryRun: z.boolean().optional(),
});

export const scheduleSchema = z.object({
  name: z.string(),
  cron: z.string(),
  timeZone: z.string().optional(),
  /** `/ENTRY`, or the workflow's name. Absent, like `bundle`, if its request cannot be read. */
  runs: z.string().optional(),
  bundle: z.string().optional(),
  suspended: z.boolean(),
  nextAt: z.number().optional(),
  /** Its latest run, which may still be going. */
  lastRun: runRecordSchema.optional(),
  /** Why it cannot work as it stands. */
  problem: z.string().optional(),
});

export type SentScript = z.infer<typeof sentScriptSchema>;
export type RunRequest = z.infer<typeof runRequestSchema>;
export type Ending = z.infer<typeof endingSchema>;
export type Progress = z.infer<typeof progressSchema>;
export type RunRecord = z.infer<typeof runRecordSchema>;
export type Submission = z.infer<typeof submissionSchema>;
export type Append = z.infer<typeof appendSchema>;
export type NewSchedule = z.infer<typeof newScheduleSchema>;
export type Schedule = z.infer<typeof scheduleSchema>;

/** A run is `queued` while it has no pod: before its first, and between two. */
export function statusOfRun({ ending, pods, waiting }: RunRecord) {
  return ending?.status ?? (pods === 0 || waiting ? "queued" : "running");
}
