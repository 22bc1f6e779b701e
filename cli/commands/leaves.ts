import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import type { HarnessClient } from "../../core/leaf/client.ts";
import { formatLabels } from "../../core/leaf/labels.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import { hasEnded, type LeafEvent } from "../../core/leaf/result.ts";
import { nameSchema } from "../../core/lockfile.ts";
import { findBundle } from "../../core/resource/read.ts";
import { resolveBundle } from "../../core/resource/reference.ts";
import { parseDay } from "../days.ts";
import { writeOutputs } from "../files/outputs.ts";
import { parseLabels } from "../labels.ts";
import { describeCost, describeEvent, describeRecord, describeStatus } from "../output/leaf.ts";
import type { Outcome } from "../output/print.ts";
import { printable, table } from "../output/style.ts";
import { failureOf } from "./run.ts";

interface ListOptions extends ClusterOptions {
  status?: string;
  bundle?: string;
  user?: string;
  label?: string;
  run?: string;
  since?: string;
  limit: number;
}

interface CancelOptions extends ClusterOptions {
  bundle?: string;
  run?: string;
  label?: string[];
}

export async function list(options: ListOptions): Promise<Outcome> {
  const { status, bundle, user, run, limit } = options;
  const [label] = formatLabels(parseLabels(options.label === undefined ? [] : [options.label]));
  const since = options.since === undefined ? undefined : parseDay("--since", options.since);
  const filter = bundle === undefined ? {} : await filterFor(connect(options), bundle);
  const { leaves, droppedUntil } = await withHarness(options, (harness) =>
    harness.search({ status, submittedBy: user, label, run, since, limit, ...filter }),
  );
  if (droppedUntil) {
    const message = `The summaries of leaves that ended by ${droppedUntil} are gone. \`promote usage\` has their totals.`;
    process.stderr.write(`warning: ${message}\n`);
  }
  const rows = leaves.map((leaf) => [
    leaf.sessionId,
    describeStatus(leaf),
    leaf.configRef ? shortDigest(leaf.configRef) : "none",
    leaf.entry ?? "",
    String(leaf.usage.turns),
    describeCost(leaf.usage),
    leaf.queuedAt.replace(/\.\d+Z$/, "Z"),
    leaf.submittedBy ?? "",
  ]);
  const head = ["SESSION", "STATUS", "DIGEST", "ENTRY", "TURNS", "COST", "QUEUED", "USER"];
  return {
    json: { leaves, droppedUntil },
    text: rows.length > 0 ? table([head, ...rows]) : "There is no such leaf.",
  };
}

/** A name stands for all its revisions, Ready or not: leaves matter most just after a push or a revocation. */
async function filterFor(api: KubeApi, reference: string) {
  const isName = nameSchema.safeParse(reference).success && (await findBundle(api, reference));
  return isName ? { bundle: reference } : { configRef: await resolveBundle(api, reference) };
}

export async function show(options: ClusterOptions, sessionId: string): Promise<Outcome> {
  const details = await withHarness(options, (harness) => harness.details(sessionId));
  return { json: details, text: describeRecord(details) };
}

export function logs(
  options: ClusterOptions & { follow?: boolean; json?: boolean },
  sessionId: string,
): Promise<Outcome> {
  return withHarness(options, async (harness) => {
    const events: LeafEvent[] = [];
    for await (const event of harness.events(sessionId, { follow: Boolean(options.follow) })) {
      events.push(event);
      if (!options.json)
        process.stdout.write(`${table([[event.at.slice(11, 19), describeEvent(event)]])}\n`);
    }
    const result = await harness.status(sessionId);
    return {
      json: { events, result },
      text: result.message ? table([[`${result.reason}:`, result.message]]) : "",
    };
  });
}

/** Copies what there is, and still fails if the leaf did: its files may not be all that was asked for. */
export function copy(
  options: ClusterOptions & { force?: boolean },
  sessionId: string,
  dir: string,
): Promise<Outcome> {
  return withHarness(options, async (harness) => {
    const result = await harness.status(sessionId);
    if (!hasEnded(result)) {
      throw new PromoteError("outputs_not_copied", `The leaf is still ${result.status}.`, {
        hint: `Wait for it with \`promote leaves attach ${sessionId}\`.`,
      });
    }
    const error = failureOf(result);
    if (!result.outputs && !error) {
      throw new PromoteError("outputs_not_copied", "The leaf was run without --output.", {
        hint: `To get its files: promote run --continue ${sessionId} --output GLOB --prompt "Change nothing."`,
      });
    }
    const files = await harness.outputs(sessionId);
    const written = writeOutputs(sessionId, files, { dir, force: options.force });
    return { json: { sessionId, written }, text: printable(written.join("\n")), error };
  });
}

export async function cancel(options: CancelOptions, sessionIds: string[]): Promise<Outcome> {
  const hasFilter = [options.bundle, options.run, options.label].some((each) => each !== undefined);
  if (hasFilter === sessionIds.length > 0) {
    throw new PromoteError(
      "usage",
      "Give either the ids of leaves, or --bundle, --run or --label.",
    );
  }
  return hasFilter ? cancelMatching(options) : cancelNamed(options, sessionIds);
}

async function cancelMatching(options: CancelOptions): Promise<Outcome> {
  const { bundle, run } = options;
  const labels = parseLabels(options.label);
  const filter = bundle === undefined ? {} : await filterFor(connect(options), bundle);
  return withHarness(options, async (harness) => {
    const asked = await harness.cancelAll({ run, labels, ...filter });
    const leaves = await Promise.all(
      asked.map(async (leaf) => {
        const { sessionId, status } = hasEnded(leaf) ? leaf : await harness.wait(leaf.sessionId);
        return { sessionId, status };
      }),
    );
    const cancelled = leaves.filter(({ status }) => status === "aborted").length;
    const late = cancelled < leaves.length ? ` ${leaves.length - cancelled} had just ended.` : "";
    const done = `Cancelled ${cancelled} ${cancelled === 1 ? "leaf" : "leaves"}.${late}`;
    return {
      json: { leaves },
      text: leaves.length > 0 ? done : "No such leaf is queued or running.",
    };
  });
}

function cancelNamed(options: ClusterOptions, sessionIds: string[]): Promise<Outcome> {
  return withHarness(options, async (harness) => {
    // One mistyped id must not keep the others running.
    await Promise.allSettled(sessionIds.map((id) => harness.cancel(id)));
    const stop = async (id: string) => harness.wait((await harness.cancel(id)).sessionId);
    const leaves = await Promise.all(sessionIds.map(stop));
    return {
      json: { leaves },
      text: table(leaves.map(({ sessionId, status }) => [sessionId, status])),
    };
  });
}

async function withHarness<T>(
  options: ClusterOptions,
  use: (harness: HarnessClient) => Promise<T>,
): Promise<T> {
  const harness = await openHarness(connect(options));
  return use(harness).finally(() => harness.close());
}
