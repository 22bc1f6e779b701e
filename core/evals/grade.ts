import * as z from "zod";

const verdictSchema = z.object({
  name: z.string(),
  type: z.string(),
  weight: z.number(),
  passed: z.boolean(),
  explanation: z.string(),
});

/** What the graders made of one run of a case. */
export const gradeSchema = z.object({
  /** The share of the graders that passed, by weight, from 0 to 1. */
  score: z.number(),
  graders: z.array(verdictSchema),
  /** The answers of the agent and its subagents. A leaf's usage also counts the judges'. */
  turns: z.number(),
  /** Why the run ended badly, if it did. With no graders, it was so bad that none could look. */
  error: z.string().optional(),
});

export type Verdict = z.infer<typeof verdictSchema>;
export type Ruling = Pick<Verdict, "passed" | "explanation">;
export type Grade = z.infer<typeof gradeSchema>;

export function gradeOf(graders: Verdict[], turns: number, error?: string): Grade {
  const weigh = (list: Verdict[]) => list.reduce((sum, { weight }) => sum + weight, 0);
  const earned = weigh(graders.filter(({ passed }) => passed));
  return { score: earned && earned / weigh(graders), graders, turns, error };
}
