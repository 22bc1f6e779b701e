import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { PromoteError } from "../../core/error.ts";
import { NO_USAGE } from "../../core/leaf/result.ts";
import { loadReplay } from "../../workflow/journal/replay.ts";
import { localRuns } from "../../workflow/journal/source.ts";
import { runWorkflow } from "../../workflow/run-workflow.ts";
import { leafSpawner } from "../../workflow/spawners/leaf.ts";
import { tempDir } from "../support/files.ts";

/** Runs two leaves at once, against a harness whose answers `wait` gives. */
async function runOn(
  wait,
  { root = tempDir(), resumeFrom = undefined, ...plan } = {},
  options = {},
) {
  const calls = { submit: [], cancel: [] };
  const client = {
    submit: async (envelope) => calls.submit.push(envelope),
    cancel: async (id) => calls.cancel.push(id),
    status: async () => ({ status: "running", usage: { costUsd: 3 } }),
    events: () => [{ type: "tool_call" }],
    wait,
  };
  const run = ({ agent, parallel }) => parallel(["a", "b"].map((p) => () => agent(p, options)));
  const outcome = await runWorkflow({
    root,
    harness: "leaf",
    limits: { maxAgents: 10, concurrency: 10, agentTimeoutMs: 20 },
    replay: await loadReplay(localRuns(root), resumeFrom),
    instructionTokens: async () => 0,
    observe() {},
    signal: new AbortController().signal,
    ...plan,
    spawners: {
      leaf: leafSpawner({ client, digest: `sha256:${"0".repeat(64)}` }),
      ...plan.spawners,
    },
    script: { name: "test", path: "test.js", run, ...plan.script },
  });
  return { ...outcome, ...calls, root };
}

function ended(sessionId: string, fields = {}) {
  const [queuedAt, startedAt] = [0, 60_000].map((ms) => new Date(ms).toISOString());
  return {
    sessionId,
    status: "responded",
    text: "ok",
    usage: NO_USAGE,
    queuedAt,
    startedAt,
    ...fields,
  };
}

test("time in the queue is not an agent's time, and the harness keeps the limit", async () => {
  const waited = await runOn((id, signal) => sleep(200, ended(id), { signal }));
  expect(waited.state).toMatchObject({ status: "succeeded", result: ["ok", "ok"] });
  expect(waited.submit).toMatchObject([{ timeoutSeconds: 1 }, { timeoutSeconds: 1 }]);
  for (const { attempts } of waited.state.agents)
    expect(attempts[0].queuedMs).toBe(attempts[0].durationMs);

  const late = await runOn(async (id) => ended(id, { status: "failed", reason: "timed_out" }));
  expect(late.state.agents.map(({ error }) => error.code)).toEqual([
    "agent_timeout",
    "agent_timeout",
  ]);
});

test("a run that loses the cluster says that its leaves go on, and a resume collects them", async () => {
  let waits = 0;
  const lost = await runOn(async (_, signal) => {
    await sleep(++waits === 1 ? 10 : 60_000, undefined, { signal });
    throw new PromoteError("cluster_unreachable", "No route.");
  });
  const ids = lost.submit.map(({ sessionId }) => sessionId);
  expect(lost).toMatchObject({ error: { code: "leaf_out_of_reach" }, cancel: [] });
  expect(lost.state.agents.map(({ status }) => status)).not.toContain("cancelled");
  expect(lost.state.logs.at(-1).message).toContain(`promote leaves cancel ${ids.join(" ")}`);

  const resumed = await runOn(async (id) => ended(id, { text: id }), {
    root: lost.root,
    resumeFrom: "last",
  });
  expect(resumed).toMatchObject({ submit: [], state: { result: ids } });
});

test("what expects the project is refused on leaves without a checkout", async () => {
  const wait = async (id) => ended(id);
  const refused = { error: { code: "checkout_missing" }, submit: [] };
  const script = { expectsProject: true };
  expect(await runOn(wait, { script })).toMatchObject(refused);
  expect(await runOn(wait, {}, { isolation: "worktree" })).toMatchObject(refused);
  expect((await runOn(wait, { script, options: { checkout: false } })).error).toBeUndefined();
  const repoUrl = "https://example.com/a.git";
  expect((await runOn(wait, {}, { isolation: "worktree", repoUrl })).error).toBeUndefined();
});

const limited = (maxCostUsd: number) => ({
  limits: { maxAgents: 10, concurrency: 10, agentTimeoutMs: 20, maxCostUsd },
});
const costing = (costUsd: number | null) => ({ usage: { ...NO_USAGE, costUsd, turns: 1 } });

test("leaves carry their run and its limit, which a resume shares", async () => {
  const failed = { status: "failed", reason: "model_error", ...costing(0.5) };
  const first = await runOn(async (id) => ended(id, failed), limited(2));
  const { root, state } = first;
  expect(first.submit[0]).toMatchObject({ run: state.runId, maxRunCostUsd: 2 });
  const resume = (usd) =>
    runOn(async (id) => ended(id, costing(0)), { root, resumeFrom: "last", ...limited(usd) });
  expect(await resume(1)).toMatchObject({ error: { code: "cost_limit" }, submit: [] });
  const raised = await resume(3);
  expect(raised.submit[0]).toMatchObject({
    run: raised.state.runId,
    firstRun: state.runId,
    maxRunCostUsd: 3,
  });
});

test.each([
  ["cost_limit", "run"],
  ["daily_limit", "day"],
])(
  "%s for the %s fails the run, and the other leaves stop by themselves",
  async (reason, cause) => {
    let waits = 0;
    const run = await runOn(async (id, signal) => {
      if (++waits === 2) await sleep(60_000, undefined, { signal });
      return ended(id, { status: "failed", reason, cause, message: "Spent." });
    });
    expect(run).toMatchObject({ error: { code: reason, message: "Spent." }, cancel: [] });
    expect(waits).toBe(3);
  },
);

test("a leaf's own limit fails only its agent, and a model without a price does not", async () => {
  const results = [
    { status: "failed", reason: "cost_limit", cause: "leaf", ...costing(1) },
    costing(null),
  ];
  const { state } = await runOn(async (id) => ended(id, results.shift()), limited(5));
  expect(state.agents.map(({ status }) => status)).toEqual(["failed", "succeeded"]);
});

test.each(["cancelled", "config_revoked"])(
  "a run with a leaf that ended as %s gives its result, and fails",
  async (reason) => {
    const results = [{ status: "aborted", reason }, {}];
    const { state, error } = await runOn(async (id) => ended(id, results.shift()));
    expect(error).toMatchObject({ code: "agents_failed" });
    expect(state.result).toEqual([null, "ok"]);
  },
);

test("once a run has a local agent, what its leaves spend is added up here", async () => {
  const claude = {
    unsupported: [],
    reportsCost: true,
    local: true,
    probe: async () => ({ login: true }),
    spawn: async () => ({ text: "ok", costUsd: 3 }),
  };
  const run = async ({ agent }) => [await agent("a", { harness: "claude" }), await agent("b")];
  let waits = 0;
  const wait = async (id, signal) => {
    if (++waits === 1) await sleep(60_000, undefined, { signal });
    return ended(id, { status: "aborted", reason: "cancelled", ...costing(3) });
  };
  const mixed = await runOn(wait, { ...limited(5), spawners: { claude }, script: { run } });
  expect(mixed.error.message).toBe("The run has spent $6.00, and its limit is $5.00.");
  expect(mixed.cancel).toHaveLength(1);
});
