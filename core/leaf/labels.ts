import * as z from "zod";

export const MAX_LABELS = 16;

export const labelKeySchema = z
  .string()
  .regex(
    /^[a-z\d][\w./-]{0,62}$/i,
    "a label's name must be up to 63 letters, digits or any of _ . / -, and start with a letter or digit",
  );

/** One line of any text. */
export const shortTextSchema = z
  .string()
  .regex(/^[^\p{Cc}\p{Cs}]{1,200}$/u, "must be 1 to 200 characters on one line");

/** For a name that is not ours to refuse, such as a user's. */
export function asShortText(text: string | undefined): string | undefined {
  return [...(text ?? "").replace(/[\p{Cc}\p{Cs}]/gu, " ")].slice(0, 200).join("") || undefined;
}

/** Sorted by name, so that the order in which they were given is no part of an envelope. */
export const labelsSchema = z
  .record(labelKeySchema, shortTextSchema, {
    error: (issue) => (issue.code === "invalid_key" ? issue.issues[0]?.message : undefined),
  })
  .refine((labels) => Object.keys(labels).length <= MAX_LABELS, `must be ${MAX_LABELS} at most`)
  .overwrite((labels) =>
    Object.fromEntries(Object.entries(labels).sort(([a], [b]) => (a < b ? -1 : 1))),
  );

export type Labels = z.infer<typeof labelsSchema>;

/** Each label as NAME=VALUE. */
export function formatLabels(labels: Labels = {}): string[] {
  return Object.entries(labels).map(([name, value]) => `${name}=${value}`);
}
