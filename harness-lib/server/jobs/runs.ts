import type { V1Job } from "@kubernetes/client-node";
import { PromoteError } from "../../../core/error.ts";
import type {
  Append,
  Ending,
  RunRecord,
  RunRequest,
  Submission,
} from "../../../core/jobs/schema.ts";
import type { KubeApi } from "../../../core/kube/api.ts";
import { ignoreNotFound, isStatus } from "../../../core/kube/api-error.ts";
import { isOfKind } from "../../../core/reasons/index.ts";
import { readyDigest, resolveBundle } from "../../../core/resource/reference.ts";
import type { Revision } from "../../../core/resource/schema.ts";
import { pin, unpin } from "../../../core/store/pins.ts";
import { planAdmitted } from "../../leaf/execute.ts";
import type { Services } from "../services.ts";
import { stopLeaf } from "../stop-leaf.ts";
import { outboxMessage } from "../webhook/outbox.ts";
import {
  jobFor,
  jobNameOf,
  type RunSettings,
  refuseWithoutImage,
  requestIn,
  runIdOfJob,
  SCHEDULE_LABEL,
} from "./manifests.ts";
import type { RunRecords } from "./run-records.ts";

// The life of a run that is a Job. The harness keeps its record and its journal, and never runs its script.

/** Renewed for as long as the run is open, so this only bounds what a crash can leave. */
const RUN_PIN_MS = 86_400_000;
/** A pod that has been silent for this long is not asked to cancel its run itself. */
const SILENT_MS = 10_000;

export interface JobServices extends Services {
  api: KubeApi;
  runSettings: RunSettings;
  runs: RunRecords;
}

type NewRun = Omit<RunRecord, "name" | "script" | "digest" | "pool" | "pods">;

/** Records a detached run and creates its Job, or gives the state of the same one. */
export async function startRun(services: JobServices, submission: Submission): Promise<RunRecord> {
  const { api, runs, runSettings } = services;
  const { runId, resumedFrom, request } = submission;
  if (!(await runs.find(runId))) {
    refuseWithoutImage(runSettings);
    const series = resumedFrom ? (await runs.get(resumedFrom)).series : runId;
    const job = jobNameOf(runId);
    await record(services, { runId, job, resumedFrom, series, createdAt: Date.now() }, request);
  }
  const run = await runs.get(runId);
  if (run.ending || run.pods > 0) return run;
  try {
    const body = jobFor(runSettings, runId);
    await api.request(api.path("batch/v1", "jobs"), { method: "POST", body });
  } catch (error) {
    if (isStatus(error, 409)) return run;
    await runs.remove(runId);
    await unpinRun(services, run);
    throw error;
  }
  return run;
}

/** Gives a schedule's Job its run. Whatever keeps that from starting is recorded as its failure. */
export async function adoptJob(services: JobServices, job: V1Job): Promise<void> {
  const { name = "", labels, creationTimestamp = 0 } = job.metadata ?? {};
  const schedule = labels?.[SCHEDULE_LABEL];
  if (!schedule) return;
  const createdAt = new Date(creationTimestamp).getTime();
  const run = {
    runId: runIdOfJob(job),
    job: name,
    schedule,
    series: `schedule:${schedule}`,
    createdAt,
  };
  try {
    await record(services, run, requestIn(job));
  } catch (error) {
    if (!(error instanceof PromoteError) || isOfKind(error.code, "unreachable", "service"))
      throw error;
    const failure = { code: error.code, message: error.message };
    const ending = { status: "failed", error: failure, at: Date.now() } as const;
    const failed = { ...run, name: schedule, script: "", pods: 0, ending };
    if (await services.runs.create(failed)) await announce(services, failed);
  }
}

/** Gives the revision that a request would run now, pinned, or throws why it could not run. */
export async function admitRequest(
  services: JobServices,
  { bundle, entry, options }: RunRequest,
  hold: { holder: string; ttlMs: number },
): Promise<Revision> {
  // While a newer revision is being checked, or has failed its checks, the one before is current.
  const configRef = await resolveBundle(
    services.api,
    bundle,
    (resource) => resource.status?.digest ?? readyDigest(resource),
  );
  const revision = await services.admission.admit({ configRef, pool: options.pool, ...hold });
  if (entry === undefined) return revision;
  const envelope = { sessionId: hold.holder, kind: "prompt", configRef, entry } as const;
  try {
    await planAdmitted(services, { envelope, revision, pool: revision.pool });
    return revision;
  } catch (error) {
    await unpin(services.store, revision, hold.holder);
    throw error;
  }
}

export async function appendToRun(services: JobServices, append: Append) {
  const outcome = await services.runs.append(append);
  if (outcome === "ended") await release(services, await services.runs.get(append.runId), true);
  return { cancelled: outcome === "cancelled" };
}

/** A pod that answers ends the run itself, which lets it record what each leaf had cost. */
export async function cancelRun(services: JobServices, runId: string): Promise<RunRecord> {
  const { runs } = services;
  await runs.markCancelled(runId);
  const run = await runs.get(runId);
  // A run that was lost has left its leaves at work.
  if (run.ending) await stopLeaves(services, run);
  else if (Date.now() - (run.seenAt ?? 0) > SILENT_MS) await endRun(services, runId, CANCELLED);
  return runs.get(runId);
}

export const CANCELLED: Ending = {
  status: "cancelled",
  error: { code: "run_cancelled", message: "The run was cancelled." },
};

/** Ends a run without its pod. Unless it was cancelled, its leaves go on for a resume to collect. */
export async function endRun(services: JobServices, runId: string, ending: Ending): Promise<void> {
  if (!(await services.runs.end(runId, ending))) return;
  const run = await services.runs.get(runId);
  await release(services, run, ending.status === "cancelled");
  if (ending.status === "cancelled") await deleteJob(services.api, run.job);
}

export async function deleteJob(api: KubeApi, name: string): Promise<void> {
  const request = { method: "DELETE", query: { propagationPolicy: "Background" } } as const;
  await api.request(api.path("batch/v1", "jobs", name), request).catch(ignoreNotFound);
}

export async function renewPin(services: JobServices, run: RunRecord): Promise<void> {
  const { runId, digest, pool } = run;
  if (!digest || !pool) return;
  await pin(services.store, { digest, pool }, holderOf(runId), RUN_PIN_MS);
  // The run may have ended, and given up its pin, since it was read.
  if ((await services.runs.find(runId))?.ending) await unpinRun(services, run);
}

function holderOf(runId: string): string {
  return `run:${runId}`;
}

async function record(services: JobServices, run: NewRun, request: RunRequest): Promise<void> {
  const hold = { holder: holderOf(run.runId), ttlMs: RUN_PIN_MS };
  const { digest, pool } = await admitRequest(services, request, hold);
  const { name, path } = request.script;
  try {
    await services.runs.create(
      { ...run, name, script: path, digest, pool, submittedBy: request.submittedBy, pods: 0 },
      request,
    );
  } finally {
    // Another replica may have recorded the run first, and on another revision.
    const stored = await services.runs.find(run.runId);
    if (stored?.digest !== digest || stored.ending)
      await unpin(services.store, { digest, pool }, hold.holder);
  }
}

async function release(services: JobServices, run: RunRecord, withLeaves: boolean): Promise<void> {
  if (withLeaves) await stopLeaves(services, run);
  await unpinRun(services, run);
  await announce(services, run);
}

async function announce({ webhook, outbox }: JobServices, run: RunRecord): Promise<void> {
  const { runId, name, schedule, digest, submittedBy, progress, ending } = run;
  if (!ending || !webhook?.events.includes("run.ended")) return;
  const data = {
    runId,
    name,
    schedule,
    digest,
    submittedBy,
    status: ending.status,
    error: ending.error,
    costUsd: progress?.costUsd,
    agents: progress?.agents,
    failedStages: progress?.failedStages,
    endedAt: new Date(ending.at).toISOString(),
  };
  await outbox.add(outboxMessage("run.ended", data));
}

async function stopLeaves(services: JobServices, { progress }: RunRecord): Promise<void> {
  await Promise.all((progress?.leaves ?? []).map((leaf) => stopLeaf(services, leaf, "cancelled")));
}

async function unpinRun({ store }: JobServices, { runId, digest, pool }: RunRecord): Promise<void> {
  if (digest && pool) await unpin(store, { digest, pool }, holderOf(runId));
}
