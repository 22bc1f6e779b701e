import * as z from "zod";
import type { Labels } from "./labels.ts";
import { summarySchema } from "./result.ts";

export interface LeafFilter {
  status?: string;
  configRef?: string;
  bundle?: string;
  submittedBy?: string;
  run?: string;
  /** NAME=VALUE. */
  label?: string;
  search?: string;
  /** A day, in UTC. With it, the list goes on into leaves whose results have expired. */
  since?: string;
  limit?: number;
}

/** A leaf must match all that is given. */
export type CancelFilter = Pick<LeafFilter, "configRef" | "bundle" | "run"> & { labels?: Labels };

export const cancelledSchema = z.object({
  leaves: z.array(summarySchema.pick({ sessionId: true, status: true })),
});

export const leafListSchema = z.object({
  leaves: z.array(summarySchema),
  /** Present if leaves that were asked for may be missing: the summaries up to then are gone. */
  droppedUntil: z.string().optional(),
});

export const leafDetailsSchema = z.object({
  summary: summarySchema,
  /** As it was submitted. It lasts as long as the transcript. */
  envelope: z.record(z.string(), z.unknown()).optional(),
  /** Only the summary is left. */
  expired: z.boolean(),
});

export const poolLoadSchema = z.object({
  pool: z.string(),
  queued: z.number(),
  running: z.number(),
});

export type LeafList = z.infer<typeof leafListSchema>;
export type LeafDetails = z.infer<typeof leafDetailsSchema>;
export type PoolLoad = z.infer<typeof poolLoadSchema>;
