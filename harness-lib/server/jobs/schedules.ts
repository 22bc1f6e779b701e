import { isDeepStrictEqual } from "node:util";
import type { V1CronJob } from "@kubernetes/client-node";
import { hasReason, PromoteError } from "../../../core/error.ts";
import type { NewSchedule, Schedule } from "../../../core/jobs/schema.ts";
import type { KubeApi } from "../../../core/kube/api.ts";
import { ignoreNotFound, isStatus } from "../../../core/kube/api-error.ts";
import { CRON_HINT, nextFiring, TIME_ZONE_HINT } from "./cron.ts";
import {
  cronJobFor,
  hasImage,
  hasOutdatedPod,
  refuseWithoutImage,
  requestIn,
  SCHEDULE_LABEL,
  withCurrentPod,
} from "./manifests.ts";
import { admitRequest, type JobServices } from "./runs.ts";

// A schedule is a CronJob and nothing else, so one that is applied from git is like any other.

/** A firing that has no Job after this long was refused, as by a quota or a policy. */
const LATE_MS = 120_000;

/** Creates the CronJob, or with `dryRun` only has it checked. */
export async function createSchedule(services: JobServices, schedule: NewSchedule) {
  const { api, runSettings } = services;
  const { name, cron, timeZone, request, dryRun } = schedule;
  refuseWithoutImage(runSettings);
  nextFiring(cron, timeZone);
  const cronJob = cronJobFor(runSettings, schedule, api.namespace);
  // A schedule follows its bundle, so it holds no revision: this pin lapses at once.
  await admitRequest(services, request, { holder: `schedule:${name}`, ttlMs: 1 });
  const body = withCurrentPod(runSettings, cronJob);
  const query = { dryRun: dryRun ? "All" : undefined };
  try {
    await api.request(api.path("batch/v1", "cronjobs"), { method: "POST", query, body });
  } catch (error) {
    if (isStatus(error, 422)) {
      const hint = error.message.includes("spec.timeZone") ? TIME_ZONE_HINT : CRON_HINT;
      throw new PromoteError("schedule_invalid", error.message, { hint });
    }
    if (!isStatus(error, 409)) throw error;
    if (!dryRun) await replaceSchedule(api, schedule, body);
  }
  const stored = dryRun ? undefined : await findCronJob(api, name);
  return { schedule: await describeSchedule(services, stored ?? cronJob), cronJob };
}

export async function listSchedules(services: JobServices): Promise<Schedule[]> {
  const cronJobs = await cronJobsOf(services.api);
  return Promise.all(cronJobs.map((cronJob) => describeSchedule(services, cronJob)));
}

/** A run that is under way keeps its Job, and goes on. */
export async function deleteSchedule({ api, runs }: JobServices, name: string) {
  if (!isSchedule(await findCronJob(api, name))) {
    throw new PromoteError("schedule_not_found", `There is no schedule "${name}".`);
  }
  const request = { method: "DELETE", query: { propagationPolicy: "Orphan" } } as const;
  await api.request(api.path("batch/v1", "cronjobs", name), request).catch(ignoreNotFound);
  return { lastRun: await runs.latestOf(name) };
}

export async function cronJobsOf(api: KubeApi): Promise<V1CronJob[]> {
  const query = { labelSelector: SCHEDULE_LABEL };
  const list = await api.request<{ items: V1CronJob[] }>(api.path("batch/v1", "cronjobs"), {
    query,
  });
  return list.items.filter(({ metadata }) => !metadata?.deletionTimestamp);
}

/** After an upgrade, schedules get the chart's new image and settings. */
export async function updatePods(
  { api, runSettings }: JobServices,
  cronJobs: V1CronJob[],
): Promise<void> {
  if (!hasImage(runSettings)) return;
  for (const cronJob of cronJobs.filter((each) => hasOutdatedPod(runSettings, each))) {
    const path = api.path("batch/v1", "cronjobs", cronJob.metadata?.name ?? "");
    await api.request(path, { method: "PUT", body: withCurrentPod(runSettings, cronJob) });
  }
}

async function replaceSchedule(
  api: KubeApi,
  { name, replace }: NewSchedule,
  cronJob: V1CronJob,
): Promise<void> {
  const existing = await findCronJob(api, name);
  if (!isSchedule(existing)) {
    const problem = existing?.metadata?.deletionTimestamp
      ? "is being deleted"
      : "is not one of promote's";
    throw new PromoteError("schedule_exists", `The CronJob "${name}" ${problem}.`, {
      hint: "Choose another name.",
    });
  }
  // The same request may come twice.
  if (isDeepStrictEqual(definitionOf(existing), definitionOf(cronJob))) return;
  if (!replace) throw new PromoteError("schedule_exists", `There is a schedule "${name}" already.`);
  const body = { ...cronJob, spec: { ...cronJob.spec, suspend: existing.spec?.suspend } };
  await api.request(api.path("batch/v1", "cronjobs", name), { method: "PUT", body });
}

function definitionOf({ spec }: V1CronJob) {
  return [spec?.schedule, spec?.timeZone, spec?.jobTemplate.metadata?.annotations];
}

function findCronJob(api: KubeApi, name: string): Promise<V1CronJob | undefined> {
  return api.request<V1CronJob>(api.path("batch/v1", "cronjobs", name)).catch(ignoreNotFound);
}

function isSchedule(cronJob: V1CronJob | undefined): cronJob is V1CronJob & { metadata: object } {
  return Boolean(
    cronJob?.metadata?.labels?.[SCHEDULE_LABEL] && !cronJob.metadata.deletionTimestamp,
  );
}

async function describeSchedule(
  { runs }: JobServices,
  { metadata, spec, status }: V1CronJob,
): Promise<Schedule> {
  const name = metadata?.name ?? "";
  const { schedule: cron = "", timeZone, suspend: suspended = false } = spec ?? {};
  const lastRun = await runs.latestOf(spec?.jobTemplate.metadata?.labels?.[SCHEDULE_LABEL] ?? name);
  const schedule = { name, cron, timeZone, suspended, lastRun };
  try {
    const { bundle, entry, script } = requestIn(spec?.jobTemplate ?? {});
    const described = { ...schedule, bundle, runs: entry ? `/${entry}` : script.name };
    if (suspended) return described;
    const zone = timeZone ?? "Etc/UTC";
    const since = new Date(status?.lastScheduleTime ?? metadata?.creationTimestamp ?? Date.now());
    const dueAt = nextFiring(cron, zone, since);
    const isMissed = !status?.active?.length && Date.now() - dueAt > LATE_MS;
    const problem = isMissed
      ? `Kubernetes made no Job for ${new Date(dueAt).toISOString()}. \`kubectl describe cronjob ${name}\` says why.`
      : undefined;
    return { ...described, nextAt: nextFiring(cron, zone), problem };
  } catch (error) {
    if (!hasReason(error, "schedule_invalid")) throw error;
    return { ...schedule, problem: error.message };
  }
}
