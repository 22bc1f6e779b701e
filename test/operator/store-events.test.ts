import { randomBytes } from "node:crypto";
import { expect, onTestFinished, test, vi } from "vitest";
import { uploadBundle } from "../../core/store/upload.ts";
import { liveStore } from "../../operator/live-store.ts";
import { listenToStore } from "../../operator/store/events.ts";
import { bundleOf } from "../support/bundles.ts";
import { useRedis } from "../support/redis.ts";

const store = useRedis();

test("an operator that listens for pushes can read more than Redis lets wait for a subscriber", async () => {
  // The default is 32 MB.
  await store.redis.config("SET", "client-output-buffer-limit", "pubsub 1mb 0 0");
  const redis = store.redis.duplicate({ maxRetriesPerRequest: 0 });
  const listener = { onPush: vi.fn(), onRoomRequest() {}, onReconnect: vi.fn(), onError: vi.fn() };
  onTestFinished(listenToStore({ ...store, redis }, listener));
  onTestFinished(() => redis.disconnect());
  await expect.poll(() => store.redis.pubsub("CHANNELS")).not.toEqual([]);

  const bundle = bundleOf({ "skills/large/SKILL.md": randomBytes(3_000_000) });
  await uploadBundle(store, bundle);
  await expect.poll(() => listener.onPush.mock.calls).toEqual([[bundle.digest]]);
  expect((await liveStore({ ...store, redis }).read(bundle.digest)).digest).toBe(bundle.digest);
});
