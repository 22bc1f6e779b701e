import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { shortDigest } from "../../core/digest.ts";
import { messageOf, PromoteError } from "../../core/error.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import type { HarnessClient } from "../../core/leaf/client.ts";
import type { LeafEnvelope } from "../../core/leaf/envelope.ts";
import { nameSome } from "../../core/leaf/files.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import {
  describeBase,
  describeWork,
  formatOtherWork,
  workOutsidePatch,
} from "../../core/leaf/other-work.ts";
import type { LeafResult } from "../../core/leaf/result.ts";
import { isReason } from "../../core/reasons/index.ts";
import { shellQuote } from "../../core/shell-quote.ts";
import { bundleToRun } from "../cluster/bundle-to-run.ts";
import { type FileOptions, filesFor, saveOutputs } from "../files/for-run.ts";
import { parseLabels } from "../labels.ts";
import { describeEvent, describeUsage } from "../output/leaf.ts";
import { showPlace } from "../output/place.ts";
import { type Outcome, printError } from "../output/print.ts";
import { forStdout, paint, printable } from "../output/style.ts";

interface RunOptions
  extends ClusterOptions,
    FileOptions,
    Pick<LeafEnvelope, "prompt" | "pool" | "model" | "effort" | "maxTurns" | "ref"> {
  bundle?: string;
  agent?: string;
  timeout?: number;
  maxCost?: number;
  priority?: number;
  repo?: string;
  repoInstructions?: boolean;
  patch?: string;
  continue?: string;
  sessionId?: string;
  label?: string[];
}

interface Saving {
  saved: boolean;
  error?: PromoteError;
}

export async function run(
  options: RunOptions,
  entry: string | undefined,
  args: string[],
): Promise<Outcome> {
  refuseMisuse(options, entry);
  const continues = options.continue;
  const labels = parseLabels(options.label);
  const files = await filesFor(options);
  const api = connect(options);
  const keepsBundle = continues !== undefined && options.bundle === undefined;
  const configRef = keepsBundle ? undefined : await bundleToRun(api, options.bundle);
  const harness = await openHarness(api);
  const { prompt, pool, model, maxTurns, ref, timeout } = options;
  const envelope: LeafEnvelope = {
    ...{ kind: "prompt", configRef, entry, prompt, pool, model, maxTurns, ref },
    sessionId: options.sessionId ?? `run-${randomBytes(6).toString("hex")}`,
    arguments: joinArguments(args),
    labels,
    ...files,
    continues,
    effort: options.effort,
    priority: options.priority,
    agentType: options.agent,
    maxCostUsd: options.maxCost,
    repoUrl: options.repo,
    repoInstructions: options.repoInstructions,
    timeoutSeconds: timeout && Math.ceil(timeout / 1000),
  };
  try {
    if (options.patch && continues) await requireRepository(harness, continues);
    const basis = configRef ? `on ${shortDigest(configRef)}` : `after ${continues}`;
    note(`leaf ${envelope.sessionId} ${basis}`);
    if (options.detach) return await detach(harness, envelope);
    const result = await follow(harness, envelope);
    const { written, error } = await saveOutputs(harness, result, options);
    if (written.length > 0) note(printable(`Wrote ${nameSome(written)}`));
    return present(result, options, error);
  } finally {
    harness.close();
  }
}

function refuseMisuse(options: RunOptions, entry: string | undefined): void {
  const isFollowUp = options.continue !== undefined;
  if (isFollowUp && entry === undefined && options.prompt === undefined) {
    throw new PromoteError("usage", "--continue needs --prompt, or an entry.");
  }
  if (options.patch && !options.repo && !isFollowUp)
    throw new PromoteError("usage", "--patch needs --repo.");
  if (options.repoInstructions && !options.repo)
    throw new PromoteError("usage", "--repo-instructions needs --repo.");
  if (options.patch && options.detach) {
    throw new PromoteError("usage", "A detached leaf cannot write to this machine.", {
      hint: "Give --patch to `promote leaves attach` instead.",
    });
  }
}

/** `promote leaves attach`. It only reads, so Ctrl-C leaves the leaf at work. */
export async function attach(options: RunOptions, sessionId: string): Promise<Outcome> {
  const harness = await openHarness(connect(options));
  try {
    if (options.patch) await requireRepository(harness, sessionId);
    const result = await watch(harness, sessionId);
    if (result.outputs?.length) note(`To get its files: promote leaves cp ${sessionId}`);
    return present(result, options);
  } finally {
    harness.close();
  }
}

async function requireRepository(harness: HarnessClient, sessionId: string): Promise<void> {
  if ((await harness.status(sessionId)).repoUrl) return;
  throw new PromoteError("usage", "--patch needs a leaf that was run with --repo.");
}

async function detach(harness: HarnessClient, envelope: LeafEnvelope): Promise<Outcome> {
  const leaf = await harness.submit(envelope);
  note(`To get its answer: promote leaves attach ${leaf.sessionId}`);
  return { json: leaf, text: leaf.sessionId };
}

function present(result: LeafResult, options: RunOptions, unsaved?: PromoteError): Outcome {
  note(describeUsage(result.usage));
  const saving: Saving =
    options.patch === undefined ? { saved: false } : savePatches(options.patch, result);
  const findings = result.findings.map(({ title, body }) => `Finding: ${title}\n${body}`);
  const changes = saving.saved ? [] : [result.patch, formatOtherWork(result.otherWork)];
  const partial = result.partialPatch && `Unfinished changes:\n${result.partialPatch}`;
  const text = [result.text, ...findings, partial, ...changes].filter(Boolean).join("\n\n");
  const [error, ...others] = [failureOf(result), saving.error, unsaved].filter(Boolean);
  for (const other of others) printError(other, false);
  return { json: result, text: forStdout(text), error };
}

/** One argument is the text as it would follow `/entry`. Several are quoted, so that each stays one. */
export function joinArguments(args: string[]): string | undefined {
  if (args.length <= 1) return args[0];
  const quote = (arg: string) => (/^[^\s"'\\]+$/.test(arg) ? arg : shellQuote(arg));
  return args.map(quote).join(" ");
}

async function follow(harness: HarnessClient, envelope: LeafEnvelope): Promise<LeafResult> {
  const { sessionId } = envelope;
  const submitted = harness.submit(envelope);
  const cancel = () => {
    note("Cancelling. Press Ctrl-C again to leave without waiting.");
    // Whatever fails here also fails the wait below, which reports it.
    submitted.then(() => harness.cancel(sessionId)).catch(() => {});
  };
  process.once("SIGINT", cancel).once("SIGTERM", cancel);
  try {
    await submitted;
    return await watch(harness, sessionId);
  } finally {
    process.off("SIGINT", cancel).off("SIGTERM", cancel);
  }
}

async function watch(harness: HarnessClient, sessionId: string): Promise<LeafResult> {
  using place = showPlace(harness, sessionId);
  for await (const event of harness.events(sessionId)) {
    if (event.type === "notice") place.clear();
    else place.stop();
    const quiet =
      event.type === "tool_result" ? !event.isError : ["text", "ended"].includes(event.type);
    if (!quiet) note(describeEvent(event).replace(/\s+/g, " ").slice(0, 200));
  }
  return harness.wait(sessionId);
}

/** Work that `path` cannot hold goes beside it, and fails the command: a script would apply only `path`. */
function savePatches(path: string, { patch, otherWork }: LeafResult): Saving {
  if (patch === undefined) return { saved: false };
  const others = workOutsidePatch(otherWork).map((work, at) => ({
    work,
    file: `${path}.${at + 1}`,
  }));
  try {
    writeFileSync(path, patch);
    for (const { work, file } of others) writeFileSync(file, work.patch);
  } catch (error) {
    const message = `Cannot write ${path}: ${messageOf(error)}`;
    return { saved: false, error: new PromoteError("unwritable_file", message) };
  }
  if (others.length === 0) return { saved: true };
  const list = others.map(
    ({ work, file }) => `${file} has ${describeWork(work)}, ${describeBase(work)}`,
  );
  const message = `${path} does not hold all of the leaf's work. ${list.join("; ")}.`;
  return { saved: true, error: new PromoteError("work_outside_patch", message) };
}

export function failureOf({
  status,
  reason = "",
  message = status,
}: LeafResult): PromoteError | undefined {
  if (status === "responded") return undefined;
  return new PromoteError(isReason(reason) ? reason : "harness_error", message);
}

function note(line: string): void {
  process.stderr.write(`${paint("dim", line, process.stderr)}\n`);
}
