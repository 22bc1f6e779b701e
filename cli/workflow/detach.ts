import { shortDigest } from "../../core/digest.ts";
import { summarizeRecord } from "../../workflow/journal/cluster-runs.ts";
import { newRunId } from "../../workflow/journal/write.ts";
import { bundleToRun } from "../cluster/bundle-to-run.ts";
import type { Outcome } from "../output/print.ts";
import { attachToRun } from "./attach.ts";
import { type Cluster, openCluster, rememberDetached } from "./locate-run.ts";
import { flagOf, type GivenOptions } from "./options.ts";
import { type Draft, draftRequest, optionsToSend } from "./request.ts";

/** `workflow run --detach`. */
export async function startDetached(
  given: GivenOptions,
  reference: string | undefined,
): Promise<Outcome> {
  const draft = draftRequest(given, reference);
  const cluster = await openCluster(given);
  try {
    const bundle = await bundleToRun(cluster.api, given.bundle);
    return await start(cluster, given, { ...draft, bundle });
  } finally {
    cluster.harness.close();
  }
}

/** A run in the cluster is resumed there, so that nobody runs a teammate's script on their own machine. */
export async function resumeInCluster(
  cluster: Cluster,
  runId: string,
  given: GivenOptions,
  reference: string | undefined,
): Promise<Outcome> {
  const { api, harness } = cluster;
  try {
    const earlier = await harness.jobs.requestOf(runId);
    const draft = draftRequest(given, reference, earlier);
    const { digest = earlier.bundle } = await harness.jobs.get(runId);
    const bundle = given.bundle === undefined ? digest : await bundleToRun(api, given.bundle);
    const typed = optionsToSend(given);
    const kept = Object.keys(earlier.options).filter((name) => !(name in typed));
    if (kept.length > 0)
      process.stderr.write(`As in run ${runId}: ${kept.map(flagOf).join(" ")}\n`);
    return await start(cluster, given, { ...draft, bundle }, runId);
  } finally {
    harness.close();
  }
}

async function start(
  cluster: Cluster,
  given: GivenOptions,
  draft: Draft & { bundle: string },
  resumedFrom?: string,
): Promise<Outcome> {
  const { harness } = cluster;
  const request = { ...draft, submittedBy: await harness.user };
  const run = await harness.jobs.start({ runId: newRunId(), resumedFrom, request });
  const { runId } = run;
  rememberDetached(cluster, runId);
  if (!given.detach) return attachToRun(harness, runId);
  process.stderr.write(
    `Started in the cluster, on ${shortDigest(draft.bundle)}. To follow it: promote workflow attach ${runId}\n`,
  );
  return { json: summarizeRecord(run), text: runId };
}
