import { setTimeout as sleep } from "node:timers/promises";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { digestOf } from "../../core/digest.ts";
import { NO_USAGE } from "../../core/leaf/result.ts";
import { Records } from "../../harness-lib/server/records.ts";
import { harnessSettingsSchema } from "../../harness-lib/server/settings.ts";
import { leafSpawner } from "../../workflow/spawners/leaf.ts";
import { fakeRuntime } from "../support/fake-runtime.ts";
import { enqueue, standInPool } from "../support/line.ts";
import { pushLocally } from "../support/local-leaf.ts";
import { useRedis } from "../support/redis.ts";
import { startReplica, TOKEN } from "../support/replica.ts";

const store = useRedis();
const resources = [];
let records: Records;
/** The leaves that have come to their turn, and for each what lets it end. */
let started: Map<string, () => void>;
let isHolding: boolean;

beforeEach(async () => {
  await store.redis.flushall();
  resources.length = 0;
  records = new Records(store, 60);
  started = new Map();
  isHolding = true;
});

function plan({ envelope }) {
  return async ({ signal, spend }) => {
    await new Promise((resolve) => {
      started.set(envelope.sessionId, resolve);
      signal.addEventListener("abort", resolve);
      if (!isHolding || signal.aborted) resolve();
    });
    signal.throwIfAborted();
    spend(NO_USAGE);
    return "Done.";
  };
}

function letAllRun() {
  isHolding = false;
  for (const finish of started.values()) finish();
}

async function replica(pool = {}, settings = {}, parts = {}) {
  const own = await startReplica({
    store,
    resources,
    runtime: { ...fakeRuntime(), plan },
    pool: standInPool(store, pool),
    settings: harnessSettingsSchema.parse({ drainSeconds: 0, ...settings }),
    ...parts,
  });
  onTestFinished(own.stop);
  return own;
}

async function promoted(name: string): Promise<string> {
  const { dir: _, ...revision } = await pushLocally(store, { "memory/MEMORY.md": name });
  resources.push({ metadata: { name }, spec: revision, status: { revisions: [revision] } });
  return revision.digest;
}

const leaf = (sessionId: string, fields = {}) => ({
  sessionId,
  kind: "prompt",
  prompt: "Go.",
  ...fields,
});
const ids = (count: number, prefix: string) =>
  Array.from({ length: count }, (_, at) => `${prefix}-${at}`);

test("leaves start in order through two replicas, on pods that answer unevenly", async () => {
  let calls = 0;
  const pool = { pods: 4, answer: () => sleep((calls++ * 7) % 11, true) };
  const replicas = [await replica(pool), await replica(pool)];
  const digests = [await promoted("a"), await promoted("b")];
  for (const [at, id] of ids(40, "leaf").entries())
    await replicas[at % 2].client.submit(leaf(id, { configRef: digests[Number(at % 5 === 0)] }));
  letAllRun();
  const results = await Promise.all(ids(40, "leaf").map((id) => replicas[0].client.wait(id)));
  const starts = results.map(({ startedAt }) => startedAt);
  expect(results).toMatchObject(results.map(() => ({ status: "responded" })));
  expect(starts).toEqual(starts.toSorted());
});

test("behind 2,000 leaves of another run, a single leaf starts on the next free pod", async () => {
  const bulk = { run: "bulk", labels: { batch: "7" } };
  await Promise.all(ids(2000, "bulk").map((id) => enqueue(records, id, bulk)));
  const [{ client }] = [await replica({ pods: 2 }), await replica({ pods: 2 })];
  await expect.poll(() => started.size).toBe(2);
  const configRef = await promoted("single");
  await client.submit(leaf("single", { configRef }));
  expect(await client.status("single")).toMatchObject({ status: "queued", place: 1 });
  expect(await client.list({ status: "queued", limit: 2 })).toMatchObject([
    { place: 1 },
    { place: 1999 },
  ]);
  started.get("bulk-0")();
  await expect.poll(() => [...started.keys()].slice(2)).toEqual(["single"]);
  // A leaf frees its pod before its result is stored.
  await client.wait("bulk-0");

  expect(await client.cancelAll({ run: "bulk", labels: { batch: "7", other: "1" } })).toEqual([]);
  for (const filter of [{}, { run: "" }, { labels: {} }, { lables: { batch: "7" } }])
    await expect(client.cancelAll(filter)).rejects.toMatchObject({ code: "invalid_request" });
  expect(await client.cancelAll({ labels: { batch: "7" } })).toHaveLength(1999);
  expect(await client.wait("bulk-1")).toMatchObject({ reason: "cancelled" });
  expect(await client.queue()).toEqual([{ pool: "default", running: 1, queued: 0 }]);
  expect(started.size).toBe(3);
  expect(await client.cancelAll({ configRef })).toMatchObject([{ sessionId: "single" }]);
});

test("a leaf that no pod can take blocks no other, and keeps its place", async () => {
  const configRef = await promoted("cold");
  let isWarm = false;
  const answer = async (_, argv) => isWarm || !argv.join().includes(configRef.slice(7));
  const { client } = await replica({ answer });
  letAllRun();
  for (const id of ids(3, "cold")) await client.submit(leaf(id, { configRef }));
  await client.submit(leaf("plain"));
  expect(await client.wait("plain")).toMatchObject({ status: "responded" });
  isWarm = true;
  await client.wait("cold-2");
  expect([...started.keys()]).toEqual(["plain", ...ids(3, "cold")]);
});

test("nor does it keep a free pod from others, while it waits for a busy one", async () => {
  const configRef = await promoted("cold");
  const answer = async (_, argv) => !argv.join().includes(configRef.slice(7));
  const warn = vi.fn();
  const { client } = await replica({ pods: 2, answer }, {}, { log: { warn, info() {} } });
  await client.submit(leaf("busy"));
  await expect.poll(() => started.size).toBe(1);
  for (const id of ids(2, "cold")) await client.submit(leaf(id, { configRef, priority: 1 }));
  await expect.poll(() => warn.mock.calls.join()).toMatch(/pod-\d: it does not hold the bundle/);
  await client.submit(leaf("plain"));
  await expect.poll(() => [...started.keys()]).toEqual(["busy", "plain"]);
});

test("a pod with room for several is drained for a leaf of another bundle", async () => {
  const { client } = await replica({ cap: 3 });
  for (const id of ids(9, "bulk")) await client.submit(leaf(id, { run: "bulk" }));
  await expect.poll(() => started.size).toBe(3);
  await client.submit(leaf("other", { configRef: await promoted("other") }));
  for (const id of ids(3, "bulk")) {
    started.get(id)();
    await client.wait(id);
  }
  await expect.poll(() => [...started.keys()].slice(3)).toEqual(["other"]);
});

test("a full line refuses more, but not someone's first leaf, and a workflow waits for room", async () => {
  const { client, clientOf, url } = await replica({}, { maxWaiting: 2 });
  await client.submit(leaf("running"));
  await expect.poll(() => started.size).toBe(1);
  for (const id of ids(2, "waiting")) await client.submit(leaf(id));
  const configRef = await promoted("refused");
  const refused = await fetch(`${url}/runs`, {
    method: "POST",
    headers: { authorization: `Bearer ${TOKEN}` },
    body: JSON.stringify(leaf("refused", { configRef })),
  });
  expect([refused.status, (await refused.json()).reason]).toEqual([429, "line_full"]);
  expect(await store.redis.keys("*:pin:v1:holders:*")).toEqual([]);
  expect(await client.submit(leaf("waiting-0"))).toMatchObject({ status: "queued" });
  await clientOf("someone").submit(leaf("first"));

  const spawner = leafSpawner({ client, digest: configRef, priority: 5 });
  const spawn = (signal = new AbortController().signal) =>
    spawner.spawn({
      prompt: "Go.",
      options: { timeoutMs: 60_000 },
      run: { run: "wide" },
      signal,
      onStart: async () => {},
    });
  await expect(spawn(AbortSignal.timeout(100))).rejects.toMatchObject({ name: "TimeoutError" });
  const replies = Promise.all(Array.from({ length: 6 }, () => spawn()));
  letAllRun();
  expect((await replies).map(({ text }) => text)).toEqual(Array(6).fill("Done."));
  expect(await client.list({ run: "wide" })).toMatchObject(Array(6).fill({ priority: 5 }));
});

test("a leaf hears once that its pool has no pod, and is stopped there by a revocation", async () => {
  const [{ client }] = [await replica({ pods: 0 }), await replica({ pods: 0 })];
  const configRef = await promoted("waits");
  await client.submit(leaf("leaf", { configRef }));
  await expect.poll(() => records.events("leaf", 0)).toHaveLength(1);
  const admission = { revoked: () => new Set([configRef, digestOf("other")]) };
  const revoking = await startReplica({ store, admission, pool: standInPool(store, { pods: 0 }) });
  onTestFinished(revoking.stop);
  expect(await client.wait("leaf")).toMatchObject({ reason: "config_revoked" });
  expect(await records.events("leaf", 0)).toMatchObject([
    { message: expect.stringContaining("no ready pod") },
    { type: "ended" },
  ]);
});
