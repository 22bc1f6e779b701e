import { randomBytes } from "node:crypto";
import { beforeEach, expect, test, vi } from "vitest";
import { NO_USAGE } from "../../core/leaf/result.ts";
import { limitResults, readResultBytes } from "../../core/store/results-budget.ts";
import { uploadBundle } from "../../core/store/upload.ts";
import { ConfigResolver } from "../../harness-lib/leaf/bundle-config.ts";
import { Records } from "../../harness-lib/server/records.ts";
import { bundleOf } from "../support/bundles.ts";
import { useRedis } from "../support/redis.ts";

const LIMIT = 100_000;
const store = useRedis();
const usage = () => readResultBytes(store);
let records: Records;

beforeEach(async () => {
  await store.redis.flushall();
  await limitResults(store, LIMIT);
  records = new Records(store, 60);
});

async function open(sessionId: string) {
  const summary = { sessionId, pool: "default", status: "queued", usage: NO_USAGE };
  await records.create({ envelope: {}, fingerprint: "f", summary, output: { text: "" } });
  return {
    say: (bytes) => records.change(sessionId, { event: { type: "text", text: "x".repeat(bytes) } }),
    end: (text) => records.end({ ...summary, status: "responded" }, { text }, null),
    transcript: async () =>
      (await records.events(sessionId, 0)).map((event) => event.message ?? event.type),
  };
}

test("the oldest transcripts make way and say so, and their results stay", async () => {
  const leaves = [];
  for (const id of ["a", "b", "c", "d"]) {
    const leaf = await open(id);
    await leaf.say(40_000);
    await leaf.end(id);
    leaves.push(leaf);
  }
  const dropped = ["The transcript was dropped to make room in Redis.", "ended"];
  const whole = ["text", "ended"];
  const transcripts = await Promise.all(leaves.map((leaf) => leaf.transcript()));
  expect(transcripts).toEqual([dropped, dropped, whole, whole]);
  expect(await records.result("a")).toMatchObject({ text: "a" });
  expect(await store.redis.ttl("test:leaf:v1:events:a")).toBeGreaterThan(0);
});

test("a running leaf's transcript is cut at the budget, and its result is stored", async () => {
  const leaf = await open("talker");
  for (const bytes of [60_000, 60_000, 10]) await leaf.say(bytes);
  await leaf.end("y".repeat(LIMIT));
  expect(await leaf.transcript()).toEqual([
    "text",
    "Redis has no room for more of the transcript.",
    "ended",
  ]);
  expect((await records.result("talker")).text).toHaveLength(LIMIT);
});

test("results that fill the budget refuse new leaves, then first starts, and never a cancel", async () => {
  const [first, second, queued] = [await open("first"), await open("second"), await open("queued")];
  await first.end("y".repeat(0.8 * LIMIT));
  await expect(open("new")).rejects.toMatchObject({ code: "results_full" });
  expect(await records.change("second", { set: { starts: 1 } })).toBe(true);

  await second.end("y".repeat(0.3 * LIMIT));
  await expect(records.change("queued", { set: { starts: 1 } })).rejects.toMatchObject({
    code: "results_full",
  });
  expect(await records.change("queued", { set: { starts: 2 } })).toBe(true);
  expect(await records.change("queued", { set: { stop: "cancelled" } })).toBe(true);
  expect(await queued.end("")).toBe(true);
});

test("queued leaves that alone pass a lowered limit do not wait for each other", async () => {
  await Promise.all([open("a"), open("b")]);
  await limitResults(store, 1);
  expect(await records.change("a", { set: { starts: 1 } })).toBe(true);
});

test("a record that a replica of 0.2.0 has pruned gives its room back", async () => {
  await (await open("old")).end("y".repeat(10_000));
  await store.redis.del(["record:old", "events:old", "index"].map((key) => `test:leaf:v1:${key}`));
  await records.prune();
  expect(await usage()).toEqual({ records: 0, transcripts: 0 });
});

test("records that were stored without a size are counted, and expired ones give their room back", async () => {
  const leaf = await open("old");
  await leaf.say(20_000);
  await leaf.end("y".repeat(10_000));
  const counted = await usage();
  expect(counted.records + counted.transcripts).toBeGreaterThan(30_000);
  for (const name of ["usage", "droppable", "sizes:records", "sizes:transcripts"])
    await store.redis.del(`test:leaf:v1:${name}`);
  await records.prune();
  expect(await usage()).toEqual(counted);

  await store.redis.del("test:leaf:v1:record:old", "test:leaf:v1:events:old");
  await new Records(store, 0).prune();
  expect(await usage()).toEqual({ records: 0, transcripts: 0 });
  const left = await store.redis.keys("*");
  expect(left.filter((key) => !/:ledger|:line:arrival/.test(key))).toEqual(["test:leaf:v1:usage"]);
});

test("a harness fetches a skill that is larger than its cache only once", async () => {
  const path = "skills/a/SKILL.md";
  const bundle = bundleOf({ [path]: "text", "skills/a/data": randomBytes(5_000_000) });
  await uploadBundle(store, bundle);
  const config = await new ConfigResolver(store, { maxBytes: 1_000_000 }).resolve({
    digest: bundle.digest,
    manifestDigest: bundle.parts[0].hash,
  });
  expect(await config.text({ path })).toBe("text");
  using commands = vi.spyOn(store.redis, "sendCommand");
  expect(await config.text({ path })).toBe("text");
  expect(commands).not.toHaveBeenCalled();
});
