import type { V1Job, V1Pod } from "@kubernetes/client-node";
import type { Ending, RunRecord } from "../../../core/jobs/schema.ts";
import { podsOf } from "../../../core/kube/pods.ts";
import type { Reason } from "../../../core/reasons/index.ts";
import { whyNotReady } from "../../../core/sandbox/pod.ts";
import { RUN_SELECTOR, runIdOfJob } from "./manifests.ts";
import { adoptJob, CANCELLED, deleteJob, endRun, type JobServices, renewPin } from "./runs.ts";
import { cronJobsOf, updatePods } from "./schedules.ts";

/** For a Job to be created, for a pod to cancel its run, and for one to exit after the run's end. */
const GRACE_MS = 20_000;
/** A run's pod gives a sign of life each second. */
const QUIET_MS = 3000;

/**
 * Keeps the runs' records true to their Jobs, whether or not a pod ever starts. Every replica does
 * this, and each step may be taken twice.
 */
export class Supervisor {
  readonly #services: JobServices;
  /** Since when this replica has had Redis and the API server. No pod could report without them. */
  #inTouchSince = Date.now();

  constructor(services: JobServices) {
    this.#services = services;
  }

  async keepHouse({ isCurrent }: { isCurrent: boolean }): Promise<void> {
    const { api, runs, runSettings } = this.#services;
    try {
      await this.#compareWithJobs();
    } catch (error) {
      this.#inTouchSince = Date.now();
      throw error;
    }
    const cronJobs = await cronJobsOf(api);
    const schedules = cronJobs.map(({ metadata }) => metadata?.name ?? "");
    await runs.prune(Date.now() - runSettings.keepSeconds * 1000, schedules);
    if (isCurrent) await updatePods(this.#services, cronJobs);
  }

  /** Gives the run of a Job, with `writer` as the only one that may add to its journal. */
  async claim(jobName: string, writer: string): Promise<RunRecord> {
    const { api, runs } = this.#services;
    const runId = runIdOfJob(await api.request<V1Job>(api.path("batch/v1", "jobs", jobName)));
    if (!(await runs.find(runId))) await this.#compareWithJobs();
    await runs.claim(runId, writer);
    return runs.get(runId);
  }

  async #compareWithJobs(): Promise<void> {
    const { api, runs } = this.#services;
    // In this order, a run that is missing from the Jobs is not merely newer than the list.
    const open = await runs.open();
    const query = { labelSelector: RUN_SELECTOR };
    const { items } = await api.request<{ items: V1Job[] }>(api.path("batch/v1", "jobs"), {
      query,
    });
    const jobs = new Map(items.map((job) => [runIdOfJob(job), job]));
    // A schedule's run must have ended before its next one may be recorded.
    for (const run of open) await this.#checkRun(run, jobs.get(run.runId));
    for (const runId of [...jobs.keys()].sort())
      await this.#checkJob(runId, jobs.get(runId) as V1Job);
  }

  async #checkRun(run: RunRecord, job: V1Job | undefined): Promise<void> {
    const { runId, cancelledAt } = run;
    const ending =
      cancelledAt && isPast(cancelledAt + GRACE_MS) ? CANCELLED : await this.#failureOf(run, job);
    if (ending) return endRun(this.#services, runId, cancelledAt ? CANCELLED : ending);
    await renewPin(this.#services, run);
  }

  /** Notes why a run has no pod, and gives its failure if it will get none. */
  async #failureOf(run: RunRecord, job: V1Job | undefined): Promise<Ending | undefined> {
    const { api, runs, runSettings } = this.#services;
    if (!job) {
      const mayYetCome = run.pods === 0 && !run.schedule && !isPast(run.createdAt + GRACE_MS);
      return mayYetCome ? undefined : lost(`Its Job, ${run.job}, was deleted.`);
    }
    const seenAt = run.seenAt ?? run.createdAt;
    if (!hasFinished(job) && !isPast(seenAt + QUIET_MS)) return undefined;
    const pod = newest(
      await podsOf(api, `batch.kubernetes.io/controller-uid=${job.metadata?.uid}`),
    );
    const cause = whyNotAtWork(pod, run.job);
    if (hasFinished(job)) return lost(`Its Job ended before the script did. ${cause ?? ""}`.trim());
    if (isPast(Math.max(seenAt, this.#inTouchSince) + runSettings.startSeconds * 1000)) {
      const silence = `No pod has worked on it for ${runSettings.startSeconds} seconds.`;
      return lost(`${silence} ${cause ?? "Its pod runs, and does not answer."}`);
    }
    if (cause) await runs.markWaiting(run.runId, cause);
    return undefined;
  }

  async #checkJob(runId: string, job: V1Job): Promise<void> {
    const { api, runs, runSettings } = this.#services;
    const run = await runs.find(runId);
    const createdAt = new Date(job.metadata?.creationTimestamp ?? 0).getTime();
    // A Job may outlast the record of its run.
    const isForgotten =
      hasFinished(job) &&
      (job.status?.succeeded || isPast(createdAt + runSettings.keepSeconds * 1000));
    if (!run && !isForgotten) await adoptJob(this.#services, job);
    // It would keep its schedule from firing again.
    const lingers = run?.ending && !hasFinished(job) && isPast(run.ending.at + GRACE_MS);
    if (lingers) await deleteJob(api, run.job);
  }
}

function isPast(time: number): boolean {
  return Date.now() > time;
}

function lost(message: string): Ending {
  return { status: "failed", error: { code: "run_lost" satisfies Reason, message } };
}

function hasFinished({ status }: V1Job): boolean {
  const isEnd = (type: string) => type === "Complete" || type === "Failed";
  return status?.conditions?.some((each) => isEnd(each.type) && each.status === "True") ?? false;
}

function newest(pods: V1Pod[]): V1Pod | undefined {
  const createdAt = ({ metadata }: V1Pod) => new Date(metadata?.creationTimestamp ?? 0).getTime();
  return pods.toSorted((a, b) => createdAt(b) - createdAt(a))[0];
}

function whyNotAtWork(pod: V1Pod | undefined, job: string): string | undefined {
  if (!pod) return `It has no pod. If that lasts, \`kubectl describe job ${job}\` says why.`;
  const exit = pod.status?.containerStatuses?.[0]?.state?.terminated;
  if (exit) return `Its pod ${pod.metadata?.name} exited with ${exit.exitCode} (${exit.reason}).`;
  const cause = whyNotReady(pod);
  return cause && `Its pod ${pod.metadata?.name} is not running: ${cause}`;
}
