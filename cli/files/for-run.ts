import { PromoteError } from "../../core/error.ts";
import type { HarnessClient } from "../../core/leaf/client.ts";
import type { LeafEnvelope } from "../../core/leaf/envelope.ts";
import { outputsSchema } from "../../core/leaf/files.ts";
import type { LeafResult } from "../../core/leaf/result.ts";
import { printable } from "../output/style.ts";
import { writeOutputs } from "./outputs.ts";

/** The options of `promote run` that concern files. */
export interface FileOptions {
  input?: string[];
  acceptSecret?: string[];
  output?: string[];
  outputDir?: string;
  force?: boolean;
  detach?: boolean;
}

/** Gives the envelope's fields, without asking the cluster. */
export async function filesFor(
  options: FileOptions,
): Promise<Pick<LeafEnvelope, "inputs" | "outputs">> {
  const { input, acceptSecret, output: outputs, detach } = options;
  if ((options.outputDir !== undefined || options.force) && (!outputs || detach)) {
    throw new PromoteError("usage", "--output-dir and --force need --output, and no --detach.", {
      hint: "`promote leaves cp ID [DIR]` fetches the outputs of a detached leaf.",
    });
  }
  checkOutputs(outputs);
  if (!input) return { outputs };
  // The secret scan is large, and most runs have no input.
  const { readInputs } = await import("./inputs.ts");
  const { files, warnings } = readInputs(input, { acceptSecret });
  for (const warning of warnings) process.stderr.write(`Warning: ${printable(warning)}\n`);
  return { inputs: files, outputs };
}

export function checkOutputs(globs: string[] = []): void {
  const [issue] = outputsSchema.safeParse(globs).error?.issues ?? [];
  if (!issue) return;
  throw new PromoteError("usage", `--output ${issue.message}.`, {
    hint: "Name the files as the leaf sees them, and quote a glob so that your shell leaves it alone.",
  });
}

/** Writes an ended leaf's outputs. An error is given and not thrown, so the answer is still printed. */
export async function saveOutputs(
  harness: HarnessClient,
  { sessionId, outputs = [] }: LeafResult,
  { outputDir: dir = ".", force }: FileOptions,
): Promise<{ written: string[]; error?: PromoteError }> {
  if (outputs.length === 0) return { written: [] };
  try {
    return { written: writeOutputs(sessionId, await harness.outputs(sessionId), { dir, force }) };
  } catch (error) {
    if (error instanceof PromoteError) return { written: [], error };
    throw error;
  }
}
