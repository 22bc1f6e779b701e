import { writeFileSync } from "node:fs";
import * as z from "zod";
import { messageOf, PromoteError } from "../../core/error.ts";
import { envelopeSchema } from "../../core/leaf/envelope.ts";
import type { Outcome } from "../output/print.ts";
import type { GivenOptions } from "./options.ts";

const endedSchema = z.object({ runId: z.string(), patch: z.string().optional() });

/** Refuses what is wrong with --repo, --ref and --patch, before the cluster is asked anything. */
export function checkRepository(given: GivenOptions): void {
  const { repo, ref, patch, harness = "leaf", resumeFrom, detach } = given;
  for (const [flag, value] of Object.entries({ ref, patch })) {
    if (value !== undefined && repo === undefined && resumeFrom === undefined)
      throw new PromoteError("usage", `--${flag} needs --repo.`);
  }
  if (repo !== undefined && harness !== "leaf") {
    throw new PromoteError("usage", `--repo is for leaves, and ${harness} works in this folder.`, {
      hint: "Leave out --harness or --repo.",
    });
  }
  if (patch !== undefined && detach) {
    throw new PromoteError("usage", "A detached run cannot write to this machine.", {
      hint: "Give --patch to `promote workflow attach` instead.",
    });
  }
  const problems = {
    repo: envelopeSchema.shape.repoUrl.safeParse(repo).error,
    ref: envelopeSchema.shape.ref.safeParse(ref).error,
  };
  for (const [flag, error] of Object.entries(problems)) {
    if (error) throw new PromoteError("usage", `--${flag} ${error.issues[0]?.message}.`);
  }
}

/** Writes a run's changes to `file`. Stdout is the script's result, so without one it says how. */
export function deliverPatch(outcome: Outcome, file: string | undefined): Outcome {
  const { runId, patch } = endedSchema.parse(outcome.json);
  if (file === undefined) {
    const command = `promote workflow attach ${runId} --patch FILE`;
    if (patch) process.stderr.write(`To get the run's changes: ${command}\n`);
    return outcome;
  }
  return { ...outcome, error: writePatch(file, patch, runId, outcome.error) };
}

function writePatch(file: string, patch: string | undefined, runId: string, error?: PromoteError) {
  if (patch === undefined) {
    return error ?? new PromoteError("usage", `--patch needs --repo, which ${runId} did not have.`);
  }
  try {
    writeFileSync(file, patch);
    return error;
  } catch (cause) {
    const hint = `Nothing is lost: promote workflow attach ${runId} --patch FILE`;
    return new PromoteError("unwritable_file", `Cannot write ${file}: ${messageOf(cause)}`, {
      hint,
    });
  }
}
