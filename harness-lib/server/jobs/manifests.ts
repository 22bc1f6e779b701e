import type { V1CronJob, V1Job, V1JobSpec, V1PodTemplateSpec } from "@kubernetes/client-node";
import * as z from "zod";
import { digestOf } from "../../../core/digest.ts";
import { messageOf, PromoteError } from "../../../core/error.ts";
import { formatBytes } from "../../../core/format-bytes.ts";
import {
  MAX_SCHEDULE_BYTES,
  type NewSchedule,
  POD_EXIT,
  type RunRequest,
  runIdOf,
  runRequestSchema,
} from "../../../core/jobs/schema.ts";

// A run's pod comes from the chart alone. Nothing that a runner sends is put into it: the pod asks
// the harness what to run. So a runner cannot choose an image, a command or a Secret, and Kubernetes
// never expands a $(NAME) in a prompt.

const strings = z.record(z.string(), z.string());

/** What the chart makes of its `runs` values. */
export const runSettingsSchema = z.object({
  keepSeconds: z.int().default(7 * 86_400),
  /** How long a run may be without a pod that answers. */
  startSeconds: z.int().default(900),
  /** For each Job and CronJob. */
  metadata: z.object({ labels: strings, annotations: strings.optional() }),
  pod: z.custom<V1PodTemplateSpec>(),
});

export type RunSettings = z.output<typeof runSettingsSchema>;

export const RUN_SELECTOR = "app.kubernetes.io/name=promote,app.kubernetes.io/component=run";
export const SCHEDULE_LABEL = "promote.dev/schedule";
const RUN_LABEL = "promote.dev/run";
const REQUEST_ANNOTATION = "promote.dev/request";
/** The digest of the template that a CronJob was made from, if the harness made it. */
const TEMPLATE_ANNOTATION = "promote.dev/template";

export function hasImage({ pod }: RunSettings): boolean {
  return Boolean(pod.spec?.containers[0]?.image);
}

export function refuseWithoutImage(settings: RunSettings): void {
  if (hasImage(settings)) return;
  const message = "This installation has no image for detached or scheduled runs.";
  throw new PromoteError("runs_not_configured", message);
}

export function jobFor(settings: RunSettings, runId: string): V1Job {
  const { labels, annotations } = settings.metadata;
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name: jobNameOf(runId), labels: { ...labels, [RUN_LABEL]: runId }, annotations },
    spec: jobSpec(settings),
  };
}

export function jobNameOf(runId: string): string {
  return `promote-run-${runId}`;
}

/** A schedule's Job is made by Kubernetes, so its run's id comes from the Job itself. */
export function runIdOfJob({ metadata = {} }: V1Job): string {
  const created = new Date(metadata.creationTimestamp ?? 0);
  return metadata.labels?.[RUN_LABEL] ?? runIdOf(created, metadata.uid ?? "");
}

/** As it goes into git. */
export function cronJobFor(
  settings: RunSettings,
  schedule: NewSchedule,
  namespace: string,
): V1CronJob {
  const labels = { ...settings.metadata.labels, [SCHEDULE_LABEL]: schedule.name };
  const { annotations } = settings.metadata;
  return {
    apiVersion: "batch/v1",
    kind: "CronJob",
    metadata: {
      name: schedule.name,
      namespace,
      labels,
      // Flux would take the placeholders of a script's template strings for its own variables.
      annotations: { ...annotations, "kustomize.toolkit.fluxcd.io/substitute": "disabled" },
    },
    spec: {
      schedule: schedule.cron,
      timeZone: schedule.timeZone,
      concurrencyPolicy: "Forbid",
      jobTemplate: {
        metadata: {
          labels,
          annotations: { ...annotations, [REQUEST_ANNOTATION]: formatRequest(schedule.request) },
        },
        spec: jobSpec(settings),
      },
    },
  };
}

/** Gives the CronJob the chart's pod, and marks it to get the next one after an upgrade. */
export function withCurrentPod(settings: RunSettings, cronJob: V1CronJob): V1CronJob {
  const { metadata, spec } = cronJob;
  const annotations = { ...metadata?.annotations, [TEMPLATE_ANNOTATION]: templateOf(settings) };
  return {
    ...cronJob,
    metadata: { ...metadata, annotations },
    spec: spec && { ...spec, jobTemplate: { ...spec.jobTemplate, spec: jobSpec(settings) } },
  };
}

/** One that was applied from YAML is its owner's to change. */
export function hasOutdatedPod(settings: RunSettings, { metadata }: V1CronJob): boolean {
  const template = metadata?.annotations?.[TEMPLATE_ANNOTATION];
  return template !== undefined && template !== templateOf(settings);
}

/** Takes a schedule's Job, or the template of its Jobs. */
export function requestIn({ metadata }: Pick<V1Job, "metadata">): RunRequest {
  try {
    return runRequestSchema.parse(JSON.parse(metadata?.annotations?.[REQUEST_ANNOTATION] ?? ""));
  } catch (error) {
    const problem = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    const message = `The annotation ${REQUEST_ANNOTATION} cannot be read: ${problem}`;
    throw new PromoteError("schedule_invalid", message, {
      hint: "Write the schedule again with `promote schedule create`.",
    });
  }
}

function formatRequest(request: RunRequest): string {
  // JSON leaves these as they are. YAML takes some for line ends, and forbids the others.
  const json = JSON.stringify(request, null, 2).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  const bytes = Buffer.byteLength(json);
  if (bytes <= MAX_SCHEDULE_BYTES) return json;
  const message = `The schedule's script and args take ${formatBytes(bytes)}, and may take ${formatBytes(MAX_SCHEDULE_BYTES)}.`;
  throw new PromoteError("run_too_large", message);
}

function templateOf(settings: RunSettings): string {
  return digestOf(JSON.stringify(jobSpec(settings)));
}

function jobSpec({ pod }: RunSettings): V1JobSpec {
  return {
    // Only crashes count: a pod that is deleted, evicted or preempted is replaced without limit.
    backoffLimit: 6,
    podFailurePolicy: {
      rules: [
        { action: "FailJob", onExitCodes: { operator: "In", values: [POD_EXIT.runFailed] } },
        { action: "Ignore", onExitCodes: { operator: "In", values: [POD_EXIT.interrupted] } },
        { action: "Ignore", onPodConditions: [{ type: "DisruptionTarget", status: "True" }] },
      ],
    },
    ttlSecondsAfterFinished: 86_400,
    template: pod,
  };
}
