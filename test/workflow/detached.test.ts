import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { PromoteError } from "../../core/error.ts";
import { POD_EXIT } from "../../core/jobs/schema.ts";
import { NO_USAGE } from "../../core/leaf/result.ts";
import { limitResults } from "../../core/store/results-budget.ts";
import { ClusterRuns } from "../../workflow/journal/cluster-runs.ts";
import { newRunId } from "../../workflow/journal/write.ts";
import { batchApi, RUN_SETTINGS, readyBundle, requestFor } from "../support/batch-api.ts";
import { fakeRuntime } from "../support/fake-runtime.ts";
import { ROOT, tempDir } from "../support/files.ts";
import { localSandboxes, pushLocally } from "../support/local-leaf.ts";
import { useRedis } from "../support/redis.ts";
import { startReplica, TOKEN } from "../support/replica.ts";
import { flow } from "../support/workflows.ts";

// The real harness and the real process of a run's pod. The tests play the Job's controller.

const store = useRedis();
const sandboxes = localSandboxes();
const api = batchApi();
let replica: Awaited<ReturnType<typeof startReplica>>;
/** Every prompt that a leaf has worked on. */
const prompts: string[] = [];
/** A leaf whose prompt has "slow" in it waits for this. */
let slow: PromiseWithResolvers<void>;

const runtime = {
  ...fakeRuntime(),
  plan:
    ({ envelope: { prompt, tools } }) =>
    async ({ spend, signal }) => {
      const task = tools === false ? "slow restatement" : prompt.split("\n")[0];
      prompts.push(task);
      spend({ ...NO_USAGE, turns: 1, costUsd: 1 });
      if (task.includes("slow")) await Promise.race([slow.promise, once(signal, "abort")]);
      signal.throwIfAborted();
      if (task === "broken") throw new PromoteError("unknown_agent", "On purpose.");
      return tools === false ? "4" : task;
    },
};

beforeAll(async () => {
  const { dir: _, ...revision } = await pushLocally(store, { "memory/MEMORY.md": "A fact." });
  const resources = api.objects.promotedbundles;
  resources.push(readyBundle("billing", revision));
  const jobs = { api, runSettings: RUN_SETTINGS };
  replica = await startReplica({ store, runtime, sandboxes, resources, jobs });
});
beforeEach(() => {
  prompts.length = 0;
  slow = Promise.withResolvers();
});
afterAll(() => replica.stop());

async function detach(body: string, options = {}) {
  const request = requestFor(flow(body), { options, submittedBy: "ada" });
  const { runId, job } = await replica.client.jobs.start({ runId: newRunId(), request });
  const startPod = () => {
    const env = {
      TMPDIR: tempDir(),
      PROMOTE_JOB: job,
      PROMOTE_HARNESS_URL: `http://127.0.0.1:${replica.http2Port}`,
      PROMOTE_TOKEN: TOKEN,
    };
    const command = [join(ROOT, "bin/promote.js"), "workflow", "job"];
    const child = spawn(process.execPath, command, { env, stdio: "ignore" });
    onTestFinished(() => void child.kill("SIGKILL"));
    return { child, exited: once(child, "exit").then(([code]) => code) };
  };
  return { runId, startPod, state: () => new ClusterRuns(replica.client.jobs).find(runId) };
}

const pins = () => store.redis.keys("*:pin:v1:holders:*");

test("a run goes on in a new pod as if nothing had happened", async () => {
  const run = await detach(`
    log("begun");
    const failed = await agent("broken").catch((error) => error.code);
    const first = await stage("work", () => agent("quick"));
    const rest = await parallel([() => agent("slow"), () => agent("prose", { schema: { type: "integer" } })]);
    return [failed, first, ...rest, await agent("last")];`);
  const killed = run.startPod();
  await expect.poll(() => prompts).toEqual(expect.arrayContaining(["slow", "slow restatement"]));
  killed.child.kill("SIGKILL");
  await killed.exited;
  expect(await pins()).toHaveLength(1);

  slow.resolve();
  expect(await run.startPod().exited).toBe(0);
  const state = await run.state();
  expect(state).toMatchObject({ status: "succeeded", costUsd: 6, cluster: { pods: 2 } });
  expect(state.result).toEqual(["unknown_agent", "quick", "slow", 4, "last"]);
  expect(prompts.toSorted()).toEqual([
    "broken",
    "last",
    "prose",
    "quick",
    "slow",
    "slow restatement",
  ]);
  expect(state.agents.map(({ attempts }) => attempts.length)).toEqual([1, 1, 1, 2, 1]);
  expect(state.logs.filter(({ message }) => message === "begun")).toHaveLength(1);
  expect((await replica.client.status(state.agents[4].childId)).submittedBy).toBe("ada");
  await expect.poll(pins).toEqual([]);
});

test("a second pod fences the first out, and gets no new allowance of agents", async () => {
  const run = await detach(`await agent("one"); await agent("slow"); await agent("three")`, {
    maxAgents: 2,
  });
  const first = run.startPod();
  await expect.poll(() => prompts).toEqual(["one", "slow"]);
  const second = run.startPod();
  expect(await first.exited).toBe(POD_EXIT.interrupted);
  slow.resolve();
  expect(await second.exited).toBe(POD_EXIT.runFailed);
  expect(await run.state()).toMatchObject({ status: "failed", error: { code: "agent_limit" } });
  expect(prompts).toEqual(["one", "slow"]);
});

test("a script that takes another path in its new pod is warned of, and its stray leaf is stopped", async () => {
  const run = await detach(`return agent("slow " + process.env.TMPDIR)`);
  const evicted = run.startPod();
  await expect.poll(() => prompts).toHaveLength(1);
  evicted.child.kill("SIGTERM");
  expect(await evicted.exited).toBe(POD_EXIT.interrupted);
  const stray = (await run.state()).agents[0].attempts[0].childId;
  expect((await replica.client.status(stray)).status).toBe("running");

  const held = slow;
  slow = { promise: Promise.resolve() };
  expect(await run.startPod().exited).toBe(0);
  expect((await run.state()).logs.at(-1).message).toContain(
    "did not ask for 1 of its agents again",
  );
  expect((await replica.client.wait(stray)).status).toBe("aborted");
  held.resolve();
});

test("an option that the pod does not know, or a local agent, fails the run", async () => {
  const newer = await detach(`return agent("a")`, { maxTokens: 5 });
  const local = await detach(`return agent("a", { harness: "codex" })`);
  const codes = await Promise.all([newer, local].map((run) => run.startPod().exited));
  expect(codes).toEqual([POD_EXIT.runFailed, POD_EXIT.runFailed]);
  expect((await newer.state()).error.message).toContain("has no --max-tokens");
  expect((await local.state()).error.message).toContain("has only leaves");
  expect(prompts).toEqual([]);
});

test("a script that exits with 0 fails its Job", async () => {
  const run = await detach("process.exit(0)");
  expect(await run.startPod().exited).toBe(POD_EXIT.runFailed);
});

test("a run whose result does not fit its journal has not succeeded", async () => {
  await limitResults(store, 8_000_000);
  const run = await detach(`await agent("a"); return "x".repeat(1_000_000)`);
  expect(await run.startPod().exited).toBe(POD_EXIT.runFailed);
  expect(await run.state()).toMatchObject({ status: "failed", error: { code: "journal_full" } });
});

test("no leaf starts before its id is safe in the journal", async () => {
  await limitResults(store, 8_000_000);
  // The prompt is in the agent's first event, and there is room for only two of them.
  const run = await detach(
    `for (const n of [1, 2, 3]) await agent(n + "\\n" + "x".repeat(400_000))`,
  );
  expect(await run.startPod().exited).toBe(POD_EXIT.runFailed);
  expect(await replica.client.list({ run: run.runId })).toHaveLength(2);
});
