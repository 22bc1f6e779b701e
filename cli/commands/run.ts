import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { shortDigest } from "../../core/digest.ts";
import { messageOf, PromoteError } from "../../core/error.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import type { HarnessClient } from "../../core/leaf/client.ts";
import type { LeafEnvelope } from "../../core/leaf/envelope.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import type { LeafResult } from "../../core/leaf/result.ts";
import { isReason } from "../../core/reasons/index.ts";
import { resolveBundle } from "../../core/resource/reference.ts";
import { shellQuote } from "../../core/shell-quote.ts";
import { describeEvent, describeUsage } from "../output/leaf.ts";
import type { Outcome } from "../output/print.ts";
import { forStdout, paint } from "../output/style.ts";
import { bundleName } from "../project-lockfile.ts";

interface RunOptions
  extends ClusterOptions,
    Pick<LeafEnvelope, "prompt" | "pool" | "model" | "maxTurns" | "ref"> {
  bundle?: string;
  agent?: string;
  timeout?: number;
  repo?: string;
  patch?: string;
  sessionId?: string;
}

export async function run(
  options: RunOptions,
  entry: string | undefined,
  args: string[],
): Promise<Outcome> {
  if (options.patch && !options.repo) throw new PromoteError("usage", "--patch needs --repo.");
  const api = connect(options);
  const reference = bundleName(options.bundle);
  const configRef = await resolveBundle(api, reference);
  const harness = await openHarness(api);
  const { prompt, pool, model, maxTurns, ref, timeout } = options;
  const envelope: LeafEnvelope = {
    ...{ kind: "prompt", configRef, entry, prompt, pool, model, maxTurns, ref },
    sessionId: options.sessionId ?? `run-${randomBytes(6).toString("hex")}`,
    arguments: joinArguments(args),
    agentType: options.agent,
    repoUrl: options.repo,
    timeoutSeconds: timeout && Math.ceil(timeout / 1000),
  };
  note(`leaf ${envelope.sessionId} on ${shortDigest(configRef)}`);
  const result = await follow(harness, envelope).finally(() => harness.close());
  note(describeUsage(result.usage));
  const unsaved = options.patch === undefined ? undefined : savePatch(options.patch, result);
  const patch = options.patch === undefined || unsaved ? result.patch : "";
  const partial = result.partialPatch && `Unfinished changes:\n${result.partialPatch}`;
  const findings = result.findings.map(({ title, body }) => `Finding: ${title}\n${body}`);
  const text = forStdout([result.text, ...findings, patch, partial].filter(Boolean).join("\n\n"));
  return { json: result, text, error: failureOf(result) ?? unsaved };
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
    for await (const event of harness.events(sessionId)) {
      const quiet =
        event.type === "tool_result" ? !event.isError : ["text", "ended"].includes(event.type);
      if (!quiet) note(describeEvent(event).replace(/\s+/g, " ").slice(0, 200));
    }
    return await harness.wait(sessionId);
  } finally {
    process.off("SIGINT", cancel).off("SIGTERM", cancel);
  }
}

function savePatch(path: string, { patch }: LeafResult): PromoteError | undefined {
  try {
    if (patch !== undefined) writeFileSync(path, patch);
    return undefined;
  } catch (error) {
    return new PromoteError("unwritable_file", `Cannot write ${path}: ${messageOf(error)}`);
  }
}

function failureOf({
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
