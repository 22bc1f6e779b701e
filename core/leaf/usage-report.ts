import * as z from "zod";
import { labelKeySchema } from "./labels.ts";

export const DAY_MS = 86_400_000;

export const totalsSchema = z.object({
  /** Counted on the day of submission. */
  leaves: z.number(),
  /** Leaves that ended without an answer. */
  failed: z.number(),
  turns: z.number(),
  /** The turns of leaves that called a model with no price. `costUsd` lacks some of their cost. */
  unpricedTurns: z.number(),
  inputTokens: z.number(),
  outputTokens: z.number(),
  cacheReadTokens: z.number(),
  cacheWriteTokens: z.number(),
  costUsd: z.number(),
});

export const usageQuerySchema = z.object({
  by: z.enum(["user", "bundle", "label"]).default("user"),
  /** With `by: label`, only the values of this one. */
  label: labelKeySchema.optional(),
  /** The first and the last day, in UTC. */
  since: z.iso.date(),
  until: z.iso.date().optional(),
});

export const usageReportSchema = z.object({
  by: usageQuerySchema.shape.by,
  label: z.string().optional(),
  since: z.string(),
  until: z.string(),
  total: totalsSchema,
  /** The most costly first. `none` has the leaves without a name, and `others` those of too many. */
  rows: z.array(
    totalsSchema.extend({ kind: z.enum(["named", "none", "others"]), name: z.string() }),
  ),
  /** Every day that is still kept, oldest first. */
  days: z.array(totalsSchema.extend({ day: z.string() })),
  /** Each way in which the figures may be less than what was used. */
  gaps: z.array(z.string()),
});

export type Totals = z.infer<typeof totalsSchema>;
export type UsageQuery = z.infer<typeof usageQuerySchema>;
export type UsageReport = z.infer<typeof usageReportSchema>;

/** Such as 2027-01-31, in UTC. */
export function dayOf(ms: number): string {
  return new Date(ms).toISOString().slice(0, 10);
}

export function tokensIn(
  used: Pick<Totals, "inputTokens" | "cacheReadTokens" | "cacheWriteTokens">,
): number {
  return used.inputTokens + used.cacheReadTokens + used.cacheWriteTokens;
}
