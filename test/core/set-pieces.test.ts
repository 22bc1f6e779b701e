import { randomBytes } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { PromoteError } from "../../core/error.ts";
import { readBundle } from "../../core/store/read.ts";
import { setPieces } from "../../core/store/set-pieces.ts";
import { uploadBundle } from "../../core/store/upload.ts";
import { bundleOf } from "../support/bundles.ts";
import { useRedis } from "../support/redis.ts";

const store = useRedis();

async function connection() {
  const redis = store.redis.duplicate({ retryStrategy: () => null }).on("error", () => {});
  onTestFinished(() => redis.disconnect());
  await redis.ping();
  return redis;
}

test("commands that are sent while a value streams come after it", async () => {
  const redis = await connection();
  const others = [];
  async function* pieces() {
    for (const text of ["ab", "cd", "ef"]) {
      await setImmediate();
      others.push(redis.get("streamed").catch(String));
      others.push(
        setPieces(redis, text, { length: 2, pieces: [Buffer.from(text)] }, 60).then(String, String),
      );
      yield Buffer.from(text);
    }
  }
  await Promise.all(
    ["streamed", "é"].map((key) => setPieces(redis, key, { length: 6, pieces }, 60)),
  );
  expect(new Set(await Promise.all(others))).toEqual(new Set(["abcdef", "OK"]));
  expect(await redis.mget("streamed", "é", "cd")).toEqual(["abcdef", "abcdef", "cd"]);
  expect(await redis.ttl("streamed")).toBeGreaterThan(0);
});

test.each([
  ["fails", new PromoteError("file_changed", "It changed."), /It changed/],
  ["is shorter", "c", /same length/],
  ["is longer", "cdef", /same length/],
])("a value that %s is not stored", async (key, last, message) => {
  async function* pieces() {
    yield Buffer.from("ab");
    if (last instanceof Error) throw last;
    yield Buffer.from(last);
  }
  const sent = setPieces(await connection(), key, { length: 4, pieces }, 60);
  await expect(sent).rejects.toThrow(message);
  expect(await store.redis.exists(key)).toBe(0);
});

test("a part that is too large to hold is read twice, and arrives whole", async () => {
  const bundle = bundleOf({ "skills/a/data": randomBytes(25 << 20), "skills/b/SKILL.md": "b" });
  const read = vi.spyOn(bundle.parts[1], "read");
  const { bytes } = await uploadBundle(store, bundle, { mayStream: true });
  expect(read).toHaveBeenCalledTimes(2);
  expect(bytes).toBeGreaterThan(25 << 20);
  expect((await readBundle(store, bundle.digest)).parts).toHaveLength(2);
});
