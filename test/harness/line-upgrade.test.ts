import { Queue, Worker } from "bullmq";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { digestOf } from "../../core/digest.ts";
import { NO_USAGE } from "../../core/leaf/result.ts";
import { readDemand } from "../../core/store/demand.ts";
import { Holds } from "../../harness-lib/server/line/holds.ts";
import { Line } from "../../harness-lib/server/line/line.ts";
import { Records } from "../../harness-lib/server/records.ts";
import { harnessSettingsSchema } from "../../harness-lib/server/settings.ts";
import { fakeRuntime } from "../support/fake-runtime.ts";
import { enqueue } from "../support/line.ts";
import { localSandboxes } from "../support/local-leaf.ts";
import { useRedis } from "../support/redis.ts";
import { startReplica } from "../support/replica.ts";

const store = useRedis();
const sandboxes = localSandboxes();
const BASE = "test:leaf:v1";
beforeEach(() => store.redis.flushall());

/** Does to Redis what a replica of 0.2.0 does, with the library that it used. */
function oldReplica() {
  const { redis } = store;
  const options = { connection: redis, prefix: "test:queue:v1" };
  const queue = new Queue("default", options).on("error", () => {});
  const worker = new Worker("default", null, { ...options, lockDuration: 600_000 });
  worker.on("error", () => {});
  onTestFinished(() => Promise.all([worker.close(true), queue.close()]));
  let time = Date.now() - 60_000;
  const addJob = (sessionId: string) => {
    const jobId = `leaf-${digestOf(sessionId).slice(7)}`;
    return queue.add("leaf", { sessionId }, { jobId, removeOnComplete: true });
  };
  const set = (id: string, fields: object) => {
    const entries = Object.entries(fields).map(([name, value]) => [name, JSON.stringify(value)]);
    return redis.hset(`${BASE}:record:${id}`, Object.fromEntries(entries));
  };
  return {
    async submit(sessionId: string) {
      const queuedAt = new Date(++time).toISOString();
      await set(sessionId, {
        envelope: { sessionId, kind: "prompt", prompt: sessionId },
        fingerprint: sessionId,
        summary: { sessionId, pool: "default", status: "queued", usage: NO_USAGE, queuedAt },
        output: { text: "", findings: [] },
      });
      await redis.zadd(`${BASE}:index`, time, sessionId);
      await redis.hset(`${BASE}:open`, sessionId, '{"pool":"default"}');
      await addJob(sessionId);
    },
    async requeue() {
      for (const id of await redis.hkeys(`${BASE}:open`)) await addJob(id);
    },
    async take(fields = {}) {
      const job = await worker.getNextJob("token", { block: false });
      if (!job) return undefined;
      const { sessionId } = job.data;
      await set(sessionId, { owner: "old", ...fields });
      const handBack = () => job.moveToCompleted("", "token", false);
      const end = () => redis.hdel(`${BASE}:open`, sessionId).then(handBack);
      const die = () => redis.del(`test:queue:v1:default:${job.id}:lock`);
      return { sessionId, handBack, end, die };
    },
  };
}

test("what 0.2.0 queued runs in order and once, while its replica drains", async () => {
  const old = oldReplica();
  const queued = ["z", "y", "x", "w", "v"];
  for (const id of ["runs", "dies", ...queued]) await old.submit(id);
  const begun = { starts: 1, began: true };
  const [runs, dies] = [await old.take(begun), await old.take(begun)];
  const waitsForPod = [await old.take(), await old.take()];

  const runtime = fakeRuntime();
  const settings = harnessSettingsSchema.parse({ concurrency: 1, leaseSeconds: 4 });
  const { client, stop } = await startReplica({ store, runtime, sandboxes, settings });
  onTestFinished(stop);
  await client.submit({ sessionId: "new", kind: "prompt", prompt: "new" });
  await expect.poll(() => client.queue()).toEqual([{ pool: "default", running: 2, queued: 6 }]);
  for (const leaf of waitsForPod.toReversed()) await leaf.handBack();
  await old.requeue();
  await client.wait("new");
  expect(runtime.turns).toEqual([...queued, "new"]);

  await dies.die();
  expect(await client.wait("dies")).toMatchObject({ reason: "interrupted" });
  expect(await store.redis.hget(`${BASE}:record:runs`, "owner")).toBe('"old"');
  await runs.end();
  await expect.poll(() => client.queue()).toEqual([]);
  expect(runtime.turns).toHaveLength(6);
});

test("a replica of 0.2.0 gets no job for a leaf that has an owner, and one for any other", async () => {
  const old = oldReplica();
  const [line, holds] = [new Line(store, 60_000), new Holds(store, 60_000)];
  await old.submit("older");
  await enqueue(new Records(store, 60), "newer");
  const take = async () => line.take(await line.call("default"));
  const [older, newer] = [await take(), await take()];
  expect([older.sessionId, newer.sessionId]).toEqual(["older", "newer"]);
  await old.requeue();
  expect(await old.take()).toBeUndefined();

  await holds.handBack("newer", newer.owner);
  await old.requeue();
  expect(await old.take({ starts: 1 })).toMatchObject({ sessionId: "newer" });
  expect(await line.call("default")).toBe("nobody");
  expect([await holds.orphans(), await holds.take("newer", "thief")]).toEqual([[], false]);
  expect((await readDemand(store)).get("default")).toMatchObject({ running: 2, waiting: 0 });
});
