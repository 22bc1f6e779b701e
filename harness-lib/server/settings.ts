import * as z from "zod";
import { DEFAULT_LIMITS } from "../leaf/run.ts";

export const DEFAULT_MAX_WAITING = 50_000;

/** The chart's `harness` values. */
export const harnessSettingsSchema = z.object({
  /** The leaves of one pool that a replica runs at once. */
  concurrency: z.int().default(32),
  /** How many leaves may wait for one pool. */
  maxWaiting: z.int().default(DEFAULT_MAX_WAITING),
  maxTurns: z.int().default(DEFAULT_LIMITS.maxTurns),
  timeoutSeconds: z.int().default(DEFAULT_LIMITS.timeoutSeconds),
  keepResultsSeconds: z.int().default(86_400),
  /** How long a replica may be silent before its leaves and pods are taken from it. */
  leaseSeconds: z.int().default(30),
  /** How long running leaves may go on after SIGTERM. By default, as long as any leaf may run. */
  drainSeconds: z.int().default(86_400),
});

export type HarnessSettings = z.output<typeof harnessSettingsSchema>;
