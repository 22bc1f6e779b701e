import * as fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { digestOf } from "../../core/digest.ts";
import { ApiError } from "../../core/kube/api-error.ts";
import { limitResults } from "../../core/store/results-budget.ts";
import { Admission } from "../../harness-lib/index.ts";
import { nextFiring } from "../../harness-lib/server/jobs/cron.ts";
import { RunRecords } from "../../harness-lib/server/jobs/run-records.ts";
import {
  appendToRun,
  cancelRun,
  type JobServices,
  startRun,
} from "../../harness-lib/server/jobs/runs.ts";
import { createSchedule, listSchedules } from "../../harness-lib/server/jobs/schedules.ts";
import { Supervisor } from "../../harness-lib/server/jobs/supervisor.ts";
import { newRunId } from "../../workflow/journal/write.ts";
import { batchApi, RUN_SETTINGS, readyBundle, requestFor } from "../support/batch-api.ts";
import { useRedis } from "../support/redis.ts";

const store = useRedis();
const request = requestFor("");
const NIGHTLY = { name: "nightly", cron: "0 2 * * *", timeZone: "Etc/UTC", request };
let api: ReturnType<typeof batchApi>;
let services: JobServices;
let supervisor: Supervisor;
let announced: object[];

beforeEach(async () => {
  await store.redis.flushall();
  vi.useFakeTimers({ toFake: ["Date"], now: new Date("2027-03-01T01:00Z") });
  api = batchApi([readyBundle("billing", { digest: digestOf("1"), pool: "default" })]);
  announced = [];
  services = {
    store,
    api,
    admission: new Admission(api, store),
    runs: new RunRecords(store),
    runSettings: RUN_SETTINGS,
    webhook: { events: ["run.ended"] },
    outbox: { add: (message) => announced.push(JSON.parse(message).data) },
  };
  supervisor = new Supervisor(services);
});
afterEach(() => void vi.useRealTimers());

const start = (more = {}) => startRun(services, { runId: newRunId(), request, ...more });
const pins = () => store.redis.keys("*:pin:v1:holders:*");

async function after(seconds: number) {
  vi.setSystemTime(Date.now() + seconds * 1000);
  await supervisor.keepHouse({ isCurrent: true });
}

/** Does what the CronJob's controller would. */
function fire(name: string) {
  const { metadata, spec } = api.objects.cronjobs[0].spec.jobTemplate;
  return api.create("jobs", { metadata: { ...metadata, name }, spec });
}

async function lastRun() {
  const [schedule] = await listSchedules(services);
  return schedule.lastRun;
}

/** A run that has written these lines, and ended. */
async function ended(...lines: string[]) {
  const { runId, job } = await start();
  await supervisor.claim(job, "pod");
  await appendToRun(services, {
    runId,
    writer: "pod",
    after: 0,
    lines,
    ending: { status: "succeeded" },
  });
  vi.setSystemTime(Date.now() + 1000);
  return runId;
}

test("nothing that a runner sends is in a Job's or a schedule's pod", async () => {
  const sent = requestFor("$(SECRET)", { args: "$(SECRET)", options: { image: "mine" } });
  await start({ request: sent });
  await createSchedule(services, { ...NIGHTLY, request: sent });
  const [job] = api.objects.jobs;
  const [cronJob] = api.objects.cronjobs;
  expect([job.spec.template, cronJob.spec.jobTemplate.spec.template]).toEqual([
    RUN_SETTINGS.pod,
    RUN_SETTINGS.pod,
  ]);
});

test("without an image, a run or a schedule is refused at once, and older schedules keep theirs", async () => {
  await createSchedule(services, NIGHTLY);
  services.runSettings = { ...RUN_SETTINGS, pod: { spec: { containers: [{ image: "" }] } } };
  const refusal = { code: "runs_not_configured" };
  await expect(start()).rejects.toMatchObject(refusal);
  await expect(createSchedule(services, { ...NIGHTLY, name: "b" })).rejects.toMatchObject(refusal);
  await after(1);
  expect([await services.runs.list(10), api.objects.jobs]).toEqual([[], []]);
  expect(api.objects.cronjobs.map(({ spec }) => spec.jobTemplate.spec.template)).toEqual([
    RUN_SETTINGS.pod,
  ]);
});

test("a run whose Job is refused leaves nothing behind", async () => {
  const { request: answer } = api;
  api.request = (path, sent) =>
    sent?.method === "POST" ? Promise.reject(new ApiError(403, "quota")) : answer(path, sent);
  await expect(start()).rejects.toThrow("quota");
  expect([await services.runs.list(10), await pins()]).toEqual([[], []]);
  expect(await store.redis.get("test:run:v1:bytes")).toBe("0");
});

test("a scheduled run that gets no pod says why, fails in time, and frees its schedule", async () => {
  await createSchedule(services, NIGHTLY);
  fire("nightly-1");
  const waiting = { reason: "ImagePullBackOff" };
  api.objects.pods.push({
    metadata: { name: "p" },
    status: { containerStatuses: [{ state: { waiting } }] },
  });
  await after(1);
  await after(10);
  expect(await lastRun()).toMatchObject({ waiting: expect.stringContaining("ImagePullBackOff") });
  await after(900);
  const error = { code: "run_lost", message: expect.stringContaining("ImagePullBackOff") };
  expect((await lastRun()).ending).toMatchObject({ status: "failed", error });
  await after(30);
  expect([api.objects.jobs, await pins()]).toEqual([[], []]);
  expect(announced).toMatchObject([{ schedule: "nightly", status: "failed", error }]);
});

test("the webhook hears what went wrong in a run that succeeded", async () => {
  const { runId, job } = await start();
  await supervisor.claim(job, "pod");
  const faults = { agents: { total: 2, failed: 1 }, failedStages: 1 };
  const last = { progress: { ...faults, leaves: [] }, ending: { status: "succeeded" } };
  await appendToRun(services, { runId, writer: "pod", after: 0, lines: [], ...last });
  expect(announced).toMatchObject([{ runId, status: "succeeded", ...faults }]);
});

test("an outage of the harness's own is not held against a run", async () => {
  const { runId } = await start();
  const { request: answer } = api;
  api.request = () => Promise.reject(new Error("away"));
  await expect(after(1000)).rejects.toThrow("away");
  api.request = answer;
  await after(10);
  expect((await services.runs.get(runId)).ending).toBeUndefined();
});

test.each([
  ["is deleted", () => api.objects.jobs.pop(), "was deleted"],
  [
    "completes",
    () =>
      Object.assign(api.objects.jobs[0], {
        status: { conditions: [{ type: "Complete", status: "True" }] },
      }),
    "ended before the script did",
  ],
])("a run fails if its Job %s before it has ended", async (_, happen, message) => {
  const { runId, job } = await start();
  await supervisor.claim(job, "pod");
  happen();
  await after(1);
  expect((await services.runs.get(runId)).ending.error.message).toContain(message);
  await expect(
    appendToRun(services, { runId, writer: "pod", after: 0, lines: ["late"] }),
  ).rejects.toMatchObject({ code: "run_taken_over" });
});

test("a cancelled run ends at once without a pod, and soon if its pod does not answer", async () => {
  expect((await cancelRun(services, (await start()).runId)).ending.status).toBe("cancelled");
  const { runId, job } = await start();
  await supervisor.claim(job, "pod");
  expect((await cancelRun(services, runId)).ending).toBeUndefined();
  await after(21);
  expect((await services.runs.get(runId)).ending.status).toBe("cancelled");
  expect([api.objects.jobs, await pins()]).toEqual([[], []]);
});

test("two runs of a schedule, or two resumes of a run, never overlap", async () => {
  await createSchedule(services, NIGHTLY);
  fire("nightly-1");
  const first = await supervisor.claim("nightly-1", "pod");
  fire("by-hand");
  expect((await supervisor.claim("by-hand", "pod")).ending.error).toMatchObject({
    code: "run_active",
    message: expect.stringContaining(first.runId),
  });

  const resumedFrom = await ended();
  const resumes = await Promise.allSettled([start({ resumedFrom }), start({ resumedFrom })]);
  expect(resumes.map(({ reason }) => reason?.code).sort()).toEqual(["run_active", undefined]);
});

test("a schedule runs the current revision while a newer one is not Ready, and fails without a bundle", async () => {
  await createSchedule(services, NIGHTLY);
  const [bundle] = api.objects.promotedbundles;
  bundle.spec = { digest: digestOf("2"), pool: "default" };
  bundle.status.conditions = [{ type: "Ready", status: "False", reason: "EvalsFailed" }];
  fire("nightly-1");
  const { runId, digest } = await supervisor.claim("nightly-1", "pod");
  expect(digest).toBe(digestOf("1"));
  await appendToRun(services, {
    runId,
    writer: "pod",
    after: 0,
    lines: [],
    ending: { status: "succeeded" },
  });

  api.objects.promotedbundles.pop();
  fire("nightly-2");
  await after(1);
  expect((await lastRun()).ending).toMatchObject({
    status: "failed",
    error: { code: "bundle_not_found" },
  });
});

test("a firing for which Kubernetes made no Job is a problem", async () => {
  await createSchedule(services, NIGHTLY);
  expect(await listSchedules(services)).toMatchObject([
    { problem: undefined, nextAt: Date.parse("2027-03-01T02:00Z") },
  ]);
  await after(2 * 3600);
  expect((await listSchedules(services))[0].problem).toContain("no Job for 2027-03-01T02:00");
});

test("an upgrade gives the new pod to a schedule that was created, and not to one that was applied", async () => {
  await createSchedule(services, NIGHTLY);
  api.create(
    "cronjobs",
    (await createSchedule(services, { ...NIGHTLY, name: "git", dryRun: true })).cronJob,
  );
  services.runSettings = {
    ...RUN_SETTINGS,
    pod: { spec: { containers: [{ image: "promote-cli:2" }] } },
  };
  await after(1);
  const images = api.objects.cronjobs.map(
    ({ spec }) => spec.jobTemplate.spec.template.spec.containers[0].image,
  );
  expect(images).toEqual(["promote-cli:2", "promote-cli:1"]);
});

test("runs expire, all but a schedule's latest", async () => {
  await createSchedule(services, NIGHTLY);
  await ended("line");
  fire("nightly-1");
  await after(1);
  api.objects.jobs.length = 0;
  await after(1);
  await after(8 * 86_400);
  expect(await services.runs.list(10)).toMatchObject([{ schedule: "nightly" }]);
  api.objects.cronjobs.pop();
  await after(1);
  expect(await store.redis.keys("*:run:v1:*")).toEqual(["test:run:v1:bytes"]);
  expect(await store.redis.get("test:run:v1:bytes")).toBe("0");
});

test("the oldest journal makes way and keeps its result, and one run cannot take all the room", async () => {
  await limitResults(store, 4 * 100_000);
  const filler = "x".repeat(40_000);
  const ids = [
    await ended(filler, "result 1"),
    await ended(filler, "result 2"),
    await ended(filler, "result 3"),
  ];
  const pages = await Promise.all(ids.map((id) => services.runs.page(id, 0)));
  expect(pages.map(({ run, lines }) => [run.trimmed, lines.length, lines.at(-1)])).toEqual([
    [true, 1, "result 1"],
    [undefined, 2, "result 2"],
    [undefined, 2, "result 3"],
  ]);
  await expect(services.runs.request(ids[0])).rejects.toThrow("dropped to make room");
  await expect(ended(filler, filler)).rejects.toMatchObject({ code: "journal_full" });
});

test("lines that are sent again are stored once", async () => {
  const batches = fc.array(fc.tuple(fc.array(fc.string({ unit: "grapheme" })), fc.boolean()), {
    maxLength: 6,
  });
  const property = fc.asyncProperty(batches, async (sent) => {
    const { runId, job } = await start();
    await supervisor.claim(job, "pod");
    const expected = [];
    for (const [lines, isRepeated] of sent) {
      const append = { runId, writer: "pod", after: expected.length, lines };
      await appendToRun(services, append);
      if (isRepeated) await appendToRun(services, append);
      expected.push(...lines);
    }
    expect((await services.runs.page(runId, 0)).lines).toEqual(expected);
  });
  await fc.assert(property, { numRuns: 20 });
});

test.each([
  ["30 2 * * 1-5", "Europe/Berlin", "2027-03-01T01:30Z"],
  [" 0  9 * *\tMON ", "America/New_York", "2027-03-01T14:00Z"],
  ["@midnight", "Asia/Kolkata", "2027-03-01T18:30Z"],
  ["0 0 15 * fri", "Etc/UTC", "2027-03-05T00:00Z"],
])("%j in %s fires next at %s", (cron, zone, time) => {
  expect(nextFiring(cron, zone)).toBe(Date.parse(time));
});

test.each([
  ["0 2 * *", "Etc/UTC", "4 fields"],
  ["0 0 2 * * *", "Etc/UTC", "6 fields"],
  ["61 * * * *", "Etc/UTC", "61"],
  ["0 0 30 2 *", "Etc/UTC", "no usable cron line"],
  ["@every 5m", "Etc/UTC", "no usable cron line"],
  ["0 2 * * *", "Berlin", "no time zone"],
])("%j in %s is refused", (cron, zone, cause) => {
  expect(() => nextFiring(cron, zone)).toThrow(cause);
});
