import { beforeEach, expect, test } from "vitest";
import { Leases } from "../../harness-lib/pool/leases.ts";
import { useRedis } from "../support/redis.ts";

const store = useRedis();
let leases: Leases;
beforeEach(async () => {
  await store.redis.flushall();
  leases = new Leases(store);
});

async function take(tenant: string, holder: string, uids = ["p"], ttlMs = 60_000) {
  const pods = uids.map((uid) => ({ uid, cap: 2 }));
  const grant = await leases.acquire({ pool: "default", tenant, holder, ttlMs, pods });
  if (grant?.mustSweep) await leases.open(grant.uid, holder);
  return grant;
}

test("a pod serves one tenant up to its cap, and is swept for the next", async () => {
  const { mustSweep, epoch } = await take("a", "1");
  expect(mustSweep).toBe(true);
  expect(await take("a", "2")).toMatchObject({ mustSweep: false, epoch });
  expect(await take("a", "3")).toBeUndefined();
  await leases.release("p", "1", true);
  expect(await take("b", "4")).toBeUndefined();
  await leases.release("p", "2", true);
  expect(await take("b", "4")).toMatchObject({
    mustSweep: true,
    epoch: expect.not.stringContaining(epoch),
  });
});

test("nobody joins a pod that is being swept, or that was left unclean", async () => {
  await leases.acquire({
    pool: "default",
    tenant: "a",
    holder: "1",
    ttlMs: 60_000,
    pods: [{ uid: "p", cap: 2 }],
  });
  expect(await take("a", "2")).toBeUndefined();
  await leases.open("p", "1");
  await leases.release("p", "1", false);
  expect(await take("a", "2")).toMatchObject({ mustSweep: true });
});

test("a lease that lapses cannot be renewed, and its pod is swept", async () => {
  await take("a", "1");
  await leases.renew("p", "1", 0);
  expect(await leases.renew("p", "1", 60_000)).toBe(false);
  expect(await take("a", "2")).toMatchObject({ mustSweep: true });
});

test("a fan-out leaves a pod to a tenant that has none", async () => {
  const pods = ["p", "q"];
  for (const holder of "1234") await take("a", holder, pods);
  expect(await take("b", "5", pods)).toBeUndefined();
  await leases.release("p", "1", true);
  await take("b", "5", pods);
  expect(await take("a", "6", pods)).toBeUndefined();
  await leases.release("p", "3", true);
  expect(await take("b", "5", pods)).toMatchObject({ uid: "p" });
});

test("a fan-out also leaves a pod to a tenant that has two fewer, and none to an equal", async () => {
  const uids = ["p", "q", "r", "s"];
  for (const holder of ["1", "2"]) await take("few", holder, ["p"]);
  for (const uid of uids.slice(1)) for (const at of "12") await take("many", uid + at, [uid]);
  await leases.release("q", "q1", true);
  expect(await take("few", "3", ["p", "q"])).toBeUndefined();
  expect(await store.redis.keys("*:starved:*")).toEqual([]);
  expect(await take("few", "3", uids)).toBeUndefined();
  await store.redis.persist("test:lease:v1:starved:default");
  expect(await take("many", "more", uids)).toBeUndefined();
  await leases.release("q", "q2", true);
  expect(await take("few", "3", uids)).toMatchObject({ uid: "q" });
});

test("a lease does not lapse for the time that Redis was away, and a dead holder's does after", async () => {
  const turnClockBack = async (field: string) => {
    const key = `${store.prefix}:lease:v1:clock`;
    await store.redis.hincrby(key, field, -120_000);
  };
  await take("a", "alive", ["p"]);
  await take("a", "dead", ["q"]);
  await leases.renew("p", "alive", 0);
  await leases.renew("q", "dead", 0);
  await turnClockBack("seen");

  expect(await take("b", "1", ["p", "q"])).toBeUndefined();
  expect(await leases.renew("p", "alive", 60_000)).toBe(true);
  await turnClockBack("graceUntil");
  expect(await take("b", "1", ["p", "q"])).toMatchObject({ uid: "q", mustSweep: true });
});

/** Leaves a pod as a leaf with a checkout does. */
async function restock(uid: string, repository: string, stock = repository) {
  await leases.acquire(claimOf("a", [uid]));
  await leases.releaseRestocked(uid, "holder", { stock, repository, epoch: `epoch of ${uid}` });
}

function claimOf(tenant: string, uids: string[], repository?: string, holder = "holder") {
  const pods = uids.map((uid) => ({ uid, cap: 1 }));
  return { pool: "default", tenant, holder, ttlMs: 60_000, pods, repository };
}

test("a leaf takes the free pod that has most of its repository, and waits for none", async () => {
  await restock("other", "web");
  await restock("mirror", "web", "web api");
  await restock("spare", "api");
  const grants = [];
  for (const holder of "1234") {
    const pods = ["other", "empty", "mirror", "spare"];
    grants.push(await leases.acquire(claimOf("edited", pods, "api", holder)));
  }
  expect(grants.map(({ uid, restockedFor, stock }) => [uid, restockedFor, stock])).toEqual([
    ["spare", "api", "api"],
    ["mirror", undefined, "web api"],
    ["empty", undefined, undefined],
    ["other", undefined, "web"],
  ]);
  expect(grants[0].epoch).toBe("epoch of spare");
});

test("a leaf without a repository spares a stocked pod, and a spare tree is offered once", async () => {
  await restock("stocked", "api");
  expect(await leases.acquire(claimOf("a", ["stocked", "empty"]))).toMatchObject({ uid: "empty" });
  await leases.acquire(claimOf("a", ["stocked"]));
  await leases.open("stocked", "holder");
  await leases.release("stocked", "holder", true, "api");
  expect(await leases.acquire(claimOf("a", ["stocked"], "api"))).toEqual({
    uid: "stocked",
    epoch: expect.not.stringContaining("epoch of"),
    mustSweep: true,
    stock: "api",
  });
});
