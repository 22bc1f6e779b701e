import { once } from "node:events";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { connectOnce, connectService, fromStore } from "../../core/store/redis.ts";
import { setPieces } from "../../core/store/set-pieces.ts";
import { startRedisPair } from "../support/failover.ts";

const KEY = "promote:team:bundle:x";
const login = { host: "127.0.0.1", username: "team", password: "secret-team" };
const BINARIES = [...new Set(["redis-server", process.env.PROMOTE_OLD_REDIS ?? "redis-server"])];

// The checks of a connection then run only when a test moves the clock.
const stopIntervals = () => vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
afterEach(() => vi.useRealTimers());

async function ready(redis) {
  onTestFinished(() => redis.disconnect());
  await new Promise((resolve) => redis.on("error", () => {}).once("ready", resolve));
  return redis;
}

describe.each(BINARIES.map((binary, index) => [index ? "6.2" : "as installed", binary]))(
  "Redis %s",
  (_, binary) => {
    test("after a failover, every kind of write says so and finds the new primary", async () => {
      const pair = await startRedisPair("team", { binary });
      stopIntervals();
      const writes = [
        (redis) => redis.set(KEY, "1"),
        (redis) => redis.eval("return redis.call('set', KEYS[1], '1')", 1, KEY),
        (redis) => redis.multi().set(KEY, "1").exec(),
      ];
      const connections = await Promise.all(
        writes.map(() => ready(connectService({ ...login, port: pair.port }))),
      );
      await pair.swapRoles();
      pair.moveAddress();
      for (const [index, write] of writes.entries()) {
        const redis = connections[index];
        const reconnected = once(redis, "ready");
        await expect(fromStore(write(redis))).rejects.toMatchObject({
          code: "store_unreachable",
          message: "Redis answers as a read-only replica.",
        });
        await reconnected;
        await write(redis);
      }
    });

    test("a subscriber leaves a replica, and is not ready until the address has moved", async () => {
      const pair = await startRedisPair("team", { binary });
      stopIntervals();
      const redis = await ready(connectService({ ...login, port: pair.port }));
      const subscriber = await ready(redis.duplicate());
      await subscriber.subscribe(KEY);
      const events = [];
      subscriber.on("ready", () => events.push("ready"));
      subscriber.on("error", ({ message }) => events.push(message));

      await pair.swapRoles();
      vi.advanceTimersByTime(3000);
      await expect.poll(() => events.length).toBeGreaterThan(2);
      expect([...new Set(events)]).toEqual([expect.stringContaining("is a read-only replica")]);
      pair.moveAddress();
      await expect.poll(() => pair.primary().publish(KEY, "")).toBe(1);
    });
  },
);

test("a silent connection is given up, though not while a large part could be on its way", async () => {
  const pair = await startRedisPair("team");
  stopIntervals();
  const options = { ...login, port: pair.port };
  const subscriber = await ready((await ready(connectService(options))).duplicate());
  await subscriber.subscribe(KEY);
  const [small, large, idle] = await Promise.all(
    [1, 2, 3].map(() => connectOnce(undefined, options)),
  );
  onTestFinished(() => idle.disconnect());

  pair.silence();
  const part = { length: 1_000_000, pieces: [Buffer.alloc(1_000_000)] };
  const sent = [small.set(KEY, "1"), setPieces(large, KEY, part, 60)];
  const outcomes = Promise.allSettled(sent.map(fromStore));
  const areClosed = () => [subscriber, small, large, idle].map(({ stream }) => stream.destroyed);
  vi.advanceTimersByTime(14_000);
  expect(areClosed()).toEqual([false, false, false, false]);
  vi.advanceTimersByTime(6000);
  expect(areClosed()).toEqual([true, true, false, false]);
  vi.advanceTimersByTime(60_000);
  expect(areClosed()).toEqual([true, true, true, false]);

  expect(await outcomes).toMatchObject(sent.map(() => ({ reason: { code: "store_unreachable" } })));
  const heard = [];
  subscriber.on("message", (_, message) => heard.push(message));
  await expect
    .poll(() =>
      pair
        .primary()
        .publish(KEY, "hi")
        .then(() => heard),
    )
    .toContain("hi");
});
