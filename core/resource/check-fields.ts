import * as z from "zod";
import { digestSchema } from "../digest.ts";

// `status.checks`. As with fields.ts, only the CRD needs more than the types.

const step = {
  id: z.string().describe("The hash of what was asked. The verdict stands until that changes."),
  leaves: z.string().describe("What the sessionIds of its leaves start with."),
  state: z.enum(["pending", "passed", "failed"]).describe("The verdict, once there is one."),
  message: z.string().optional().describe("Why it failed."),
};

const startRecordSchema = z
  .object({
    ...step,
    key: z.string().describe("The hash of what it depends on. A pass holds for any such revision."),
    environment: z.string().describe("The hash of the pool's images and variables."),
  })
  .describe("The start check.");

const caseRecordSchema = z.object({
  name: z.string().describe("The case's name."),
  score: z.number().describe("The mean score of its runs, from 0 to 1."),
  passed: z.boolean().describe("Whether that meets the threshold."),
  cause: z.string().optional().describe("The grader that failed in its worst run."),
  sessionId: z.string().optional().describe("The leaf of that run."),
});

const evalsRecordSchema = z
  .object({
    ...step,
    total: z.int().describe("How many cases there are."),
    cases: z.array(caseRecordSchema).describe("Those that have finished, in that order."),
    costUsd: z.number().optional().describe("What they cost, if every model's price is known."),
  })
  .describe("The eval cases.");

export const checksStatusSchema = z
  .object({
    digest: digestSchema.describe("The revision that was checked last."),
    start: startRecordSchema.optional(),
    evals: evalsRecordSchema.optional(),
    activeAt: z
      .string()
      .meta({ format: "date-time" })
      .optional()
      .describe("While checks run: when one of their leaves was last seen at work."),
    lastHandledRetryAt: z.string().optional().describe("The retry-checks-at annotation last seen."),
  })
  .describe("The checks' progress and verdicts.");

export type ChecksStatus = z.output<typeof checksStatusSchema>;
export type StartRecord = z.output<typeof startRecordSchema>;
export type EvalsRecord = z.output<typeof evalsRecordSchema>;
export type CaseRecord = z.output<typeof caseRecordSchema>;
