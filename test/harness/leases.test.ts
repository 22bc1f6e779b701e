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
  // A leaf knows its holder's id, which names its directory.
  expect(epoch).not.toBe("1");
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
