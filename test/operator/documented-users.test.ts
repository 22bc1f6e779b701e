import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { checkBundleRoom, checkWritable } from "../../cli/doctor/budgets.ts";
import { NO_USAGE } from "../../core/leaf/result.ts";
import { pin } from "../../core/store/pins.ts";
import { readBundle } from "../../core/store/read.ts";
import { connectOnce, connectService } from "../../core/store/redis.ts";
import { uploadBundle } from "../../core/store/upload.ts";
import { Leases } from "../../harness-lib/pool/leases.ts";
import { Holds } from "../../harness-lib/server/line/holds.ts";
import { Records } from "../../harness-lib/server/records.ts";
import { listenToStore } from "../../operator/store/events.ts";
import { StoreKeeper } from "../../operator/store/store-keeper.ts";
import { bundleOf } from "../support/bundles.ts";
import { startRedisPair } from "../support/failover.ts";

test("the budgets, leases and holds work on the oldest Redis, as the documented users", async () => {
  const { port } = await startRedisPair("team");
  const login = { host: "127.0.0.1", port, password: "secret-team" };
  const prefix = "promote:team";
  const pusher = {
    prefix,
    redis: await connectOnce(undefined, { ...login, username: "team-pusher" }),
  };
  const store = { prefix, redis: connectService({ ...login, username: "team" }) };
  await once(store.redis, "ready");

  const named = new Map<string, Set<string>>();
  const resources = { namedDigests: () => named, retireUnused: async () => {} };
  const settings = { memoryBytes: 1_000_000, keepUnnamedSeconds: 3600 };
  const keeper = new StoreKeeper(store, resources, settings, () => {});
  const stopListening = listenToStore(store, {
    onRoomRequest: (request) => keeper.requestRoom(request),
    onReconnect() {},
    onPush() {},
    onError() {},
  });
  onTestFinished(() => {
    keeper.stop();
    stopListening();
    for (const { redis } of [pusher, store]) redis.disconnect();
  });

  // There is room for two, so the third takes that of the one which no leaf pins.
  const bundles = [1, 2, 3].map(() => bundleOf({ "skills/a/SKILL.md": randomBytes(200_000) }));
  await pin(store, { digest: bundles[0].digest, pool: "default" }, "leaf", 60_000);
  for (const bundle of bundles) {
    await uploadBundle(pusher, bundle);
    named.set("billing", new Set([bundle.digest]));
    await keeper.tidy();
    named.clear();
  }
  const isStored = ({ digest }) => readBundle(store, digest).then(Boolean, () => false);
  expect(await Promise.all(bundles.map(isStored))).toEqual([true, false, true]);
  await checkWritable(pusher);
  expect(await checkBundleRoom(pusher)).toContain("of 500.0 kB");

  const records = new Records(store, 60);
  for (const sessionId of ["a", "b"]) {
    const queuedAt = new Date().toISOString();
    const summary = { sessionId, pool: "default", usage: NO_USAGE, queuedAt };
    await records.create({ summary });
    expect(await new Holds(store, 60_000).take(sessionId, "owner")).toBe(true);
    const event = { type: "text", text: "x".repeat(150_000) };
    await records.change(sessionId, { set: { starts: 1 }, event });
    await records.end(summary, { text: "Done." }, "owner");
  }
  await records.prune();
  expect(await records.events("a", 0)).toMatchObject([{ type: "notice" }, { type: "ended" }]);

  const pods = [{ uid: "pod", cap: 1 }];
  const claim = { pool: "default", tenant: "t", holder: "h", ttlMs: 60_000, pods };
  expect(await new Leases(store).acquire(claim)).toMatchObject({ uid: "pod" });
});
