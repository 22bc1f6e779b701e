import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { checkBundleRoom, checkResultRoom, checkWritable } from "../../cli/doctor/budgets.ts";
import { shortDigest } from "../../core/digest.ts";
import { budgetKeys, partKey } from "../../core/store/keys.ts";
import { pin } from "../../core/store/pins.ts";
import { readBundle } from "../../core/store/read.ts";
import { connectOnce } from "../../core/store/redis.ts";
import { uploadBundle } from "../../core/store/upload.ts";
import { createMetrics } from "../../operator/metrics.ts";
import { listenToStore } from "../../operator/store/events.ts";
import { Inventory } from "../../operator/store/inventory.ts";
import { readMemory } from "../../operator/store/memory.ts";
import { StoreKeeper } from "../../operator/store/store-keeper.ts";
import { bundleOf } from "../support/bundles.ts";
import { ROOT } from "../support/files.ts";
import { useRedis } from "../support/redis.ts";

const DAY = 86_400;
/** Bundles get half, which holds three of `newBundle`. */
const MEMORY_BYTES = 2_000_000;
const store = useRedis();
const named = new Map<string, Set<string>>();
const retireUnused = vi.fn(async () => {});
let keeper: StoreKeeper;
let stopListening: () => void;

const newBundle = (bytes = 300_000) => bundleOf({ "skills/a/SKILL.md": randomBytes(bytes) });
const isStored = (bundle) => readBundle(store, bundle.digest).then(Boolean, () => false);
const name = (resource, ...bundles) => named.set(resource, new Set(bundles.map((b) => b.digest)));

async function storedBytes() {
  const keys = await store.redis.keys("*:part:*");
  const sizes = await Promise.all(keys.map((key) => store.redis.strlen(key)));
  return sizes.reduce((sum, size) => sum + size, 0);
}

/** A connection with no more rights than 0.2.0 told the owners of a Redis to give a pusher. */
async function asPusher() {
  const rights = "~test:bundle:* &test:bundle:* +ping +get +set +expire +publish".split(" ");
  await store.redis.acl("SETUSER", "pusher", "reset", "resetchannels", "on", ">secret", ...rights);
  const login = { path: store.socket, username: "pusher", password: "secret" };
  const redis = await connectOnce(undefined, login);
  onTestFinished(() => redis.disconnect());
  return { redis, prefix: store.prefix };
}

async function push(bundle, options?) {
  await uploadBundle(await asPusher(), bundle, options);
  return bundle;
}

/** A bundle that a resource named, and no longer does. */
async function pushRetired(bundle = newBundle()) {
  name("gone", await push(bundle));
  await keeper.tidy();
  named.delete("gone");
  return bundle;
}

beforeEach(async () => {
  await store.redis.replicaof("NO", "ONE");
  await store.redis.config("SET", "maxmemory", "0");
  await store.redis.flushall();
  named.clear();
  retireUnused.mockReset();
  const settings = { memoryBytes: MEMORY_BYTES, keepUnnamedSeconds: DAY };
  keeper = new StoreKeeper(store, { namedDigests: () => named, retireUnused }, settings, () => {});
  await new Promise<void>((onReconnect) => {
    const onRoomRequest = (request) => keeper.requestRoom(request);
    stopListening = listenToStore(store, { onRoomRequest, onReconnect, onPush() {}, onError() {} });
  });
  await keeper.tidy();
});

afterEach(() => {
  keeper.stop();
  stopListening();
  store.redis.removeAllListeners("ready").removeAllListeners("error");
  vi.restoreAllMocks();
});

test("a push that does not fit is refused before its upload, and says what takes the room", async () => {
  name("billing", await push(newBundle()), await push(newBundle()));
  const waiting = await push(newBundle(), { awaitsResource: true });
  const before = await storedBytes();
  const error = await push(newBundle()).catch((error) => error);
  expect(error.code).toBe("store_full");
  expect(error.hint).toContain("kubectl patch pb NAME");
  expect(error.message.replace(/(\d)\d\d\.\d kB/g, "$100 kB").split("\n")).toEqual([
    "The push needs 300 kB in Redis, where bundles already take 900 kB of their 1.0 MB.",
    "  600 kB: billing, in 2 revisions",
    `  300 kB: ${shortDigest(waiting.digest)}, which was pushed and has no resource yet`,
  ]);
  expect(await storedBytes()).toBe(before);
  await expect(checkBundleRoom(await asPusher())).rejects.toThrow("billing, in 2 revisions");
  await push(waiting);
});

test("of eight pushes at once, exactly those that fit are stored", async () => {
  const pushers = await Promise.all(Array.from({ length: 8 }, asPusher));
  const bundles = pushers.map(() => newBundle());
  const results = await Promise.allSettled(pushers.map((it, i) => uploadBundle(it, bundles[i])));
  const outcomes = results.map(({ reason }) => reason?.code ?? "stored");
  expect(outcomes.toSorted()).toEqual([...Array(5).fill("store_full"), ...Array(3).fill("stored")]);
  expect(await Promise.all(bundles.map(isStored))).toEqual(outcomes.map((it) => it === "stored"));
  expect(await storedBytes()).toBeLessThan(MEMORY_BYTES / 2);
});

test("the budget holds while the operator is away", async () => {
  stopListening();
  for (let i = 0; i < 3; i++) await push(newBundle());
  // The wait for an answer passes at once.
  let now = Date.now();
  vi.spyOn(Date, "now").mockImplementation(() => (now += 1000));
  await expect(uploadBundle(store, newBundle())).rejects.toMatchObject({ code: "operator_silent" });
});

test("a bundle is charged at its compressed size", async () => {
  expect(await isStored(await push(bundleOf({ "skills/a/x": "x".repeat(5_000_000) })))).toBe(true);
});

test("garbage makes way, the oldest first, and what a leaf pins does not", async () => {
  const [pinned, older, newer] = [await pushRetired(), await pushRetired(), await pushRetired()];
  await pin(store, { digest: pinned.digest, pool: "default" }, "leaf", 60_000);
  await store.redis.expire(partKey(store, pinned.parts[1].hash), 50);
  await store.redis.expire(partKey(store, older.parts[1].hash), 100);
  const fresh = await push(newBundle());
  expect(await Promise.all([pinned, older, newer, fresh].map(isStored))).toEqual([
    true,
    false,
    true,
    true,
  ]);
  expect(retireUnused).not.toHaveBeenCalled();
});

test("unused revisions retire before a push is refused", async () => {
  const revisions = [await push(newBundle()), await push(newBundle()), await push(newBundle())];
  name("billing", ...revisions);
  retireUnused.mockImplementation(async () => void name("billing", ...revisions.slice(1)));
  await push(newBundle());
  expect(await Promise.all(revisions.map(isStored))).toEqual([false, true, true]);
});

test("garbage that a push takes up again during a count is not dropped", async () => {
  const [revived, other] = [await pushRetired(), await pushRetired()];
  await store.redis.expire(partKey(store, revived.parts[1].hash), 100);
  const { count } = Inventory.prototype;
  vi.spyOn(Inventory.prototype, "count").mockImplementationOnce(async function (digests) {
    const stock = await count.call(this, digests);
    await push(revived, { awaitsResource: true });
    return stock;
  });
  await push(newBundle(600_000));
  expect(await Promise.all([revived, other].map(isStored))).toEqual([true, false]);
});

test("what no resource names has a day left, also after 0.2.0 stored it, and 30 once one does", async () => {
  const released = (file) =>
    JSON.parse(readFileSync(join(ROOT, "fixtures/released/0.2.0", file), "utf8"));
  for (const [key, value] of Object.entries(released("store.json")))
    await store.redis.set(store.prefix + key, Buffer.from(value, "base64"), "EX", 30 * DAY);
  const waiting = await push(newBundle(100), { awaitsResource: true });
  const daysLeft = async () => {
    await keeper.tidy();
    const keys = (await store.redis.keys("*:bundle:*")).filter((key) => !key.includes(":budget:"));
    const ttls = await Promise.all(keys.map((key) => store.redis.ttl(key)));
    return [...new Set(ttls.map((ttl) => Math.ceil(ttl / DAY)))];
  };
  expect(await daysLeft()).toEqual([1]);
  expect(keeper.usage.stored).toBeGreaterThan(await storedBytes());

  name("demo", released("promotedbundle.json").spec, waiting);
  expect(await daysLeft()).toEqual([30]);
  expect(await isStored(released("promotedbundle.json").spec)).toBe(true);
});

test("bundles leave a fifth of a shared Redis free, whoever filled the rest", async () => {
  await store.redis.setrange("another:tenant", 8_000_000, "x");
  const { used } = await readMemory(store);
  await store.redis.config("SET", "maxmemory", Math.round(used * 1.15));
  await keeper.tidy();
  await expect(uploadBundle(store, newBundle())).rejects.toThrow(
    "bundles already take 0 B of their 0 B",
  );
});

test("a damaged count or hold stops no push", async () => {
  const bundle = await push(newBundle());
  for (const key of await store.redis.keys("*:hold:*")) await store.redis.set(key, "{");
  for (const key of ["usage", "reserved"]) await store.redis.set(budgetKeys(store)[key], "junk");
  await push(newBundle());
  await keeper.tidy();
  expect(await isStored(bundle)).toBe(true);
});

test("doctor and the metrics give each share", async () => {
  name("billing", await push(newBundle()));
  await pushRetired();
  await store.redis.hset("test:leaf:v1:usage", { records: 290_000, transcripts: 5 });
  await keeper.tidy();
  const pusher = await asPusher();
  await checkWritable(pusher);
  expect(await checkBundleRoom(pusher)).toMatch(/^30\d\.\d kB of 1.0 MB in Redis, and 30\d\.\d kB/);
  await expect(checkResultRoom(pusher)).rejects.toMatchObject({ code: "results_full" });
  const text = await metricsText();
  expect(text).toContain('promote_store_limit_bytes{share="bundles"} 1000000');
  expect(text).toMatch(/promote_store_used_bytes\{share="bundles"\} 60\d{4}\n/);
  expect(text).toContain('promote_store_needed_bytes{share="results"} 290000');
  expect(text).toContain("promote_store_refuses_writes 0");
});

test.each([
  ["full", () => store.redis.config("SET", "maxmemory", "1"), "Redis is full"],
  // Nothing can listen on port 0.
  ["a replica", () => store.redis.replicaof("127.0.0.1", 0), "read-only replica"],
])("doctor and a metric notice a Redis that is %s", async (_, spoil, cause) => {
  const pusher = await asPusher();
  await spoil();
  await expect(checkWritable(pusher)).rejects.toThrow(cause);
  await expect(keeper.tidy()).rejects.toThrow();
  expect(await metricsText()).toContain("promote_store_refuses_writes 1");
});

function metricsText() {
  const yes = () => true;
  const sources = { isLeader: yes, storeIsUp: yes, storeEvicts: yes, bundles: new Map() };
  return createMetrics({
    ...sources,
    storeKeeper: () => keeper,
    caches: () => [],
  }).registry.metrics();
}
