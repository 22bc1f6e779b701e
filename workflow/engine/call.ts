import * as z from "zod";
import { digestOf, hexOf } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { outputsSchema } from "../../core/leaf/files.ts";
import type { AgentOptions, Harness } from "../api.ts";
import type { Plan } from "./run.ts";

/** One call of `agent()`, checked, and with the run's defaults filled in. */
export interface Call {
  prompt: string;
  options: AgentOptions & { harness: Harness; label: string; timeoutMs: number };
  /** Whether it works in the checkout that the run's leaves share. */
  sharesCheckout?: boolean;
}

const name = z.string().regex(/^[^\0]+$/, "must not be empty");

const callSchema = z
  .object({
    prompt: z.string(),
    options: z
      .strictObject({
        label: z.string(),
        stage: name,
        harness: z.enum(["claude", "codex", "cursor", "leaf"]),
        model: name,
        effort: name,
        maxTurns: z.int().min(1),
        agentType: name,
        schema: z.record(z.string(), z.unknown()),
        maxAttempts: z.int().min(1).max(20),
        timeoutMs: z.number().positive().max(2e9),
        entry: name.transform((entry) => entry.replace(/^\//, "")),
        subagents: z.boolean(),
        repoUrl: name,
        ref: name,
        outputs: outputsSchema,
        isolation: z.literal("worktree"),
        details: z.boolean(),
      } satisfies Record<keyof AgentOptions, z.ZodType>)
      .partial()
      .default({}),
  })
  .refine(({ prompt, options }) => options.entry || /\S/.test(prompt), "the prompt is blank")
  .refine(({ options }) => !options.ref || options.repoUrl, "ref needs repoUrl")
  .refine(({ options }) => !options.outputs || !options.schema, "outputs cannot go with schema");

export function parseCall(prompt: unknown, given: unknown, plan: Plan): Call {
  const { data, error } = callSchema.safeParse({ prompt, options: given });
  if (!data) {
    const problems = error.issues.map(
      ({ path, message }) => `${path.at(-1)?.toString() ?? "agent"}: ${message}`,
    );
    throw new PromoteError("script_invalid", `agent() was called wrongly. ${problems.join("; ")}`);
  }
  const { options } = data;
  const harness = options.harness ?? plan.harness;
  const gist = `${options.entry ? `/${options.entry} ` : ""}${data.prompt.trimStart().slice(0, 200)}`;
  return {
    prompt: data.prompt,
    options: {
      ...options,
      harness,
      label:
        options.label ||
        gist
          .replace(/\s+/g, " ")
          .trim()
          .replace(/^(.{59}).{2,}/u, "$1…"),
      model: options.model ?? (harness === plan.harness ? plan.model : undefined),
      timeoutMs: options.timeoutMs ?? plan.limits.agentTimeoutMs,
    },
  };
}

/** Hashes all that decides what an agent does. Journals hold this, so it must never change. */
export function fingerprint({ prompt, options }: Call, stage: string, digest?: string): string {
  const { harness, model, effort, maxTurns, schema, agentType } = options;
  const { entry, repoUrl, ref, isolation, subagents, outputs } = options;
  const bundle = harness === "leaf" ? digest : undefined;
  const parts = { stage, harness, model, effort, maxTurns, schema, agentType, bundle };
  return hexOf(
    digestOf(
      JSON.stringify({ ...parts, entry, repoUrl, ref, isolation, subagents, outputs, prompt }),
    ),
  );
}
