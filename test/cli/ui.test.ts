import { afterAll, beforeAll, expect, test } from "vitest";
import { digestOf } from "../../core/digest.ts";
import { NO_USAGE } from "../../core/leaf/result.ts";
import { DAY_MS, dayOf } from "../../core/leaf/usage-report.ts";
import { cronJobFor, runSettingsSchema } from "../../harness-lib/server/jobs/manifests.ts";
import { RunRecords } from "../../harness-lib/server/jobs/run-records.ts";
import { Records } from "../../harness-lib/server/records.ts";
import { addressOf, MARKUP, useBrowser } from "../support/browser.ts";
import { fakeRuntime } from "../support/fake-runtime.ts";
import { laptop } from "../support/laptop.ts";
import { localSandboxes } from "../support/local-leaf.ts";
import { useRedis } from "../support/redis.ts";
import { startReplica } from "../support/replica.ts";
import { POOL_LABEL, readyPod, startStandInCluster } from "../support/stand-in-cluster.ts";
import { withWorkflows } from "../support/workflows.ts";

const store = useRedis();
const sandboxes = localSandboxes();
const open = useBrowser();
const runtime = fakeRuntime();
const RUN = "20270102-020000-9f3a1c";
const REFUSED_RUN = "20270102-030000-5c0e1d";
const PATCH = `diff --git a/tax.ts b/tax.ts\n--- a/tax.ts\n+++ b/tax.ts\n@@ -1 +1 @@\n-round(tax)\n+${MARKUP}\n`;
const now = new Date().toISOString();
let replica: Awaited<ReturnType<typeof startReplica>>;
let cluster: Awaited<ReturnType<typeof startStandInCluster>>;

function bundle(name: string, failure?: string) {
  const digest = digestOf(name);
  const condition = (type, status) => ({
    type,
    status,
    message: failure ?? "Warm in 2 pods.",
    reason: failure ? "EvalsFailed" : "Ready",
    lastTransitionTime: now,
  });
  const cases = [
    { name: "refund", score: 1, passed: true },
    {
      name: "double-charge",
      score: failure ? 0.5 : 1,
      passed: !failure,
      cause: failure,
      sessionId: "pr/7",
    },
  ];
  const evals = { state: failure ? "failed" : "passed", total: 2, cases, costUsd: 0.42 };
  return {
    metadata: { name, uid: name, generation: 1 },
    spec: { digest, pool: "default" },
    status: {
      observedGeneration: 1,
      digest: failure ? digestOf("earlier") : digest,
      pods: { summary: "2/2" },
      checks: { digest, start: { state: "passed" }, evals },
      conditions: failure
        ? [condition("Ready", "False"), condition("Stalled", "True")]
        : [condition("Ready", "True")],
    },
  };
}

/** A leaf that ended so many days ago, as the harness would have stored it. */
async function storeLeaf(
  sessionId: string,
  daysAgo: number,
  facts: object,
  output = {},
  events = [],
) {
  const records = new Records(store, 86_400);
  const at = (seconds) => new Date(Date.now() - daysAgo * DAY_MS + seconds * 1000).toISOString();
  const summary = {
    ...{
      sessionId,
      pool: "default",
      status: "responded",
      runtime: "claude",
      model: "claude-sonnet-5-6",
    },
    ...{ configRef: digestOf("billing"), bundles: ["billing"], entry: "review" },
    ...{ queuedAt: at(-45), startedAt: at(-43), endedAt: at(0), ...facts },
  };
  const envelope = { sessionId, kind: "prompt", prompt: `Review ${MARKUP}` };
  await records.create({ envelope, fingerprint: "f", summary, output: {} });
  for (const event of events) await records.change(sessionId, { event });
  await records.end(summary, { text: "", findings: [], ...output }, null);
}

beforeAll(async () => {
  const runSettings = runSettingsSchema.parse({
    metadata: { labels: {} },
    pod: { spec: { containers: [{}] } },
  });
  const script = { name: "nightly-review", path: "a.mjs", cwd: "", dirs: [], files: {} };
  const request = { bundle: "billing", options: {}, script };
  const schedule = { name: "nightly", cron: "0 2 * * *", timeZone: "Europe/Berlin", request };
  const cronJob = cronJobFor(runSettings, schedule, "default");
  const api = {
    path: (_, plural) => plural,
    request: async (plural) => ({ items: plural === "cronjobs" ? [cronJob] : [] }),
  };
  const error = {
    code: "cost_limit",
    message: `The run has spent its $5.00 on ${"x".repeat(60)}.`,
  };
  await new RunRecords(store).create({
    ...{ runId: RUN, name: script.name, script: script.path, job: "nightly-1", pods: 1 },
    digest: digestOf("billing"),
    ...{ schedule: "nightly", series: "schedule:nightly", createdAt: Date.now() - 9e6 },
    ending: { status: "failed", error, at: Date.now() - 8.4e6 },
  });

  const refusal = { code: "bundle_not_found", message: "There is no bundle." };
  await new RunRecords(store).create({
    ...{ runId: REFUSED_RUN, name: "weekly", script: "", job: "weekly-1", pods: 0 },
    ...{ schedule: "weekly", series: "schedule:weekly", createdAt: Date.now() },
    ending: { status: "failed", error: refusal, at: Date.now() },
  });

  const usage = (costUsd) => ({
    ...NO_USAGE,
    turns: 4,
    inputTokens: costUsd * 2e5,
    outputTokens: costUsd * 2e4,
    costUsd,
  });
  for (let day = 20; day > 0; day--) {
    const submittedBy = day % 4 === 0 ? "system:serviceaccount:ci:reviewer" : "bob@example.com";
    await storeLeaf(`run-${digestOf(`${day}`).slice(-12)}`, day, {
      submittedBy,
      usage: usage(2 + ((day * 5) % 7)),
    });
  }
  const facts = {
    submittedBy: "ann@example.com",
    labels: { team: "billing", title: MARKUP },
    usage: usage(1.25),
    commit: "a".repeat(40),
  };
  const outputs = [{ path: `reports/${MARKUP}.md`, bytes: 2400 }];
  const output = { text: "The tax was rounded twice.", patch: PATCH, outputs };
  await storeLeaf("pr/7", 0, facts, output, [
    { type: "started", pod: "local" },
    { type: "text", text: "I will run the tests first." },
    { type: "tool_call", tool: "Bash", input: '{"command":"npm test"}' },
    {
      type: "tool_result",
      tool: "Bash",
      output: `1 failed\n${MARKUP}`,
      isError: true,
      agent: "tester",
    },
  ]);

  // Only now, or it could take a leaf that `storeLeaf` has created and not yet ended.
  replica = await startReplica({ store, runtime, sandboxes, jobs: { api, runSettings } });
  const pods = ["local", "promote-pool-default-6758fc4485-dpwhq"].map((name) =>
    readyPod(name, { [POOL_LABEL]: "default" }),
  );
  const promotedbundles = [
    bundle("billing"),
    bundle("support", "The case double-charge scored 0.50."),
  ];
  cluster = await startStandInCluster({ pods, promotedbundles }, replica.http2Port);
});
afterAll(() => replica.stop());

const machineOf = (user: string) =>
  withWorkflows(laptop({ "~/.kube/config": cluster.kubeconfigOf(user) }));

test("a runner sees the queue move, and reads a leaf's transcript, patch and record as text", async () => {
  const { promise, resolve: release } = Promise.withResolvers();
  runtime.hold = promise;
  const page = await open(await addressOf(machineOf("ann").start("ui")));
  for (const sessionId of ["first", "second", "third"])
    await replica
      .clientOf("ann@example.com")
      .submit({ sessionId, kind: "prompt", prompt: "Hello." });
  await page.text(".tiles").toMatch(/ready1 of 2.*running2.*queued1/s);
  await page.text("#schedule-nightly").toContain("failed");
  await page.shoot("overview");
  await page.link("Pools");
  await page.text("#pod-local").toMatch(/first/);
  await page.shoot("pools");
  await page.link("third");
  await page.text("header").toContain("queuedpromote leaves cancel third --context x -n default");
  release();
  await page.text("header .badge").toBe("responded");

  await page.link("Leaves");
  await page.getByRole("searchbox").fill("team=bill");
  await page.texts("tbody td:first-child a").toEqual(["pr/7"]);
  await page.link("pr/7");
  await page.text(".patch").toBe(PATCH);
  await page.texts("tbody td").toEqual([`reports/${MARKUP}.md`, "2.4 kB"]);
  await page.text(".action code").toBe("promote leaves cp pr/7 --context x -n default");
  await page.locator(".transcript summary").click();
  await page.text(".transcript details[open] pre").toBe(`1 failed\n${MARKUP}`);
  await page.text(".fields").toMatch(/ann@example.com.*not proven.*title=<img.*a{12}/s);
  expect(await page.locator("main img, main script").count()).toBe(0);
  await page.shoot("leaf");

  await page.link("Spending");
  await page.text("#named-ann\\@example\\.com").toContain("$1.25");
  expect(await page.locator(".bars li").count()).toBe(30);
  await page.shoot("spending");
  await page.link("By label");
  await page.link(`title=${MARKUP}`);
  await page.texts("tbody td:first-child a").toEqual(["pr/7"]);

  await page.link("Schedules");
  await page
    .text("#schedule-nightly")
    .toMatch(/0 2 \* \* \*Europe\/Berlin.*failed.*spent its.*in \d/s);
  await page.shoot("schedules");
  await page.locator(`a[href$="${RUN}"]`).click();
  await page
    .text(".notice")
    .toMatch(new RegExp(`spent its.*--resume-from ${RUN} --context x`, "s"));
  await page.link("Runs");
  await page.locator(`a[href$="${REFUSED_RUN}"]`).click();
  await page.texts(".notice p").toEqual(["There is no bundle. bundle_not_found"]);

  await page.setViewportSize({ width: 390, height: 820 });
  for (const name of [
    "Overview",
    "Bundles",
    "Pools",
    "Runs",
    "Schedules",
    "Spending",
    "Leaves",
    "pr/7",
  ]) {
    await page.link(name);
    await page.text("h1").toBe(name);
    expect([name, await page.fits()]).toEqual([name, true]);
    await page.shoot(`narrow-${name.replace("/", "")}`);
  }
});

test("a viewer sees bundles with their checks, and pools, and is told what the rest needs", async () => {
  const page = await open(await addressOf(machineOf("viewer").start("ui")));
  await page.texts(".notice p").toEqual([expect.stringContaining("need the role promote-runner")]);
  await page.text("#pool-default").toContain("2 of 2 ready");
  await page.text("#bundle-support").toMatch(/not ready.*failed2 cases, score 0.75/s);
  await page.link("support");
  await page.text("#check-Case\\ double-charge").toMatch(/failed.*scored 0.50/s);
  await page.shoot("bundle");
  await page.link("Leaves");
  await page.text("main").toContain("need the role promote-runner");
});

test("the CLI adds up usage and shows a leaf's record", async () => {
  const { promote, json } = machineOf("ann");
  const { stdout, stderr } = await promote("usage", "--by", "label=team");
  expect(stdout).toMatch(
    /^TEAM .*\n\(none\) .*\nbilling +1 +0 +4 +250000 +25000 +\$1.2500\ntotal /,
  );
  expect(stderr).toContain("The record began");
  const yesterday = dayOf(Date.parse(now) - DAY_MS);
  const report = await json("usage", "--since", yesterday, "--until", yesterday);
  expect(report.rows).toMatchObject([{ name: "bob@example.com", leaves: 1 }]);
  expect((await promote("leaves", "show", "pr/7")).stdout).toMatch(
    /user +ann@example.com \(as reported.*model +claude-sonnet.*"prompt"/s,
  );
  expect(await promote("usage", "--by", "team")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--by label=team"),
  });
});
