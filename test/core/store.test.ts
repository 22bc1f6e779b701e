import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { indexKey, partKey } from "../../core/store/keys.ts";
import { isIdle, pin, reinstate, retireUnlessPinned, unpin } from "../../core/store/pins.ts";
import { readBundle } from "../../core/store/read.ts";
import { uploadBundle } from "../../core/store/upload.ts";
import { liveStore } from "../../operator/live-store.ts";
import { bundleOf, rawOf } from "../support/bundles.ts";
import { FORGERIES } from "../support/forged.ts";
import { useRedis } from "../support/redis.ts";

const store = useRedis();
beforeEach(() => store.redis.flushall());

const tree = {
  "skills/a/SKILL.md": "a",
  "skills/b/SKILL.md": Buffer.of(0xff, 0, 0xfe),
  "memory/MEMORY.md": "m",
};
const bundle = bundleOf(tree);

test("a bundle is read back whole", async () => {
  await uploadBundle(store, bundle);
  const { parts } = await readBundle(store, bundle.digest);
  expect(parts.map((part) => part.raw)).toEqual(bundle.parts.slice(1).map(rawOf));
});

test.each(["+getrange", "-getrange"])(
  "a large part is read back by a user with %s",
  async (rule) => {
    const large = bundleOf({ "skills/a/SKILL.md": randomBytes(4_500_000) });
    await uploadBundle(store, large);
    await store.redis.acl("SETUSER", "reader", "on", "nopass", "~*", "+get", rule);
    const redis = store.redis.duplicate({
      username: "reader",
      password: "any",
      enableReadyCheck: false,
    });
    onTestFinished(() => redis.disconnect());
    const reader = { ...store, redis: redis.on("error", () => {}) };
    const [part] = (await readBundle(reader, large.digest)).parts;
    expect(part.raw.equals(rawOf(large.parts[1]))).toBe(true);

    await store.redis.setrange(partKey(store, part.hash), 3_000_000, "spoiled");
    await expect(readBundle(reader, large.digest)).rejects.toMatchObject({ code: "BlobCorrupt" });
    await store.redis.del(partKey(store, part.hash));
    await expect(readBundle(reader, large.digest)).rejects.toMatchObject({ code: "BlobMissing" });
  },
);

test("only what is missing is uploaded", async () => {
  await uploadBundle(store, bundle);
  expect(await uploadBundle(store, bundle)).toEqual({ parts: [], bytes: 0 });
  const edited = await uploadBundle(store, bundleOf({ ...tree, "skills/a/SKILL.md": "A" }));
  expect(edited.parts).toEqual(["manifest.json", "skills/a"]);
});

test("keys live 30 days, and both a push and the operator renew them", async () => {
  await uploadBundle(store, bundle);
  const keys = [
    indexKey(store, bundle.digest),
    ...bundle.parts.map(({ hash }) => partKey(store, hash)),
  ];
  for (const renew of [
    () => uploadBundle(store, bundle),
    () => liveStore(store).read(bundle.digest),
  ]) {
    for (const key of keys) await store.redis.expire(key, 100);
    await renew();
    for (const key of keys) expect(await store.redis.ttl(key)).toBeCloseTo(30 * 86_400, -3);
  }
});

test.each([
  [
    "parts of other content",
    () => bundle.parts.slice(1).map((part) => partKey(store, part.hash)),
    gzipSync("x"),
  ],
  ["a manifest that is not gzip", () => [partKey(store, bundle.parts[0].hash)], "garbage"],
  ["an index of garbage", () => [indexKey(store, bundle.digest)], "garbage"],
])("the operator deletes %s, and one push repairs it", async (_, keys, value) => {
  const operator = liveStore(store);
  await uploadBundle(store, bundle);
  await operator.read(bundle.digest);
  for (const key of keys()) await store.redis.set(key, value);
  await expect(operator.read(bundle.digest)).rejects.toMatchObject({ code: "BlobCorrupt" });
  await uploadBundle(store, bundle);
  expect((await operator.read(bundle.digest)).digest).toBe(bundle.digest);
});

test("a part that was stored again in other bytes verifies again, and those bytes are given", async () => {
  const operator = liveStore(store);
  await uploadBundle(store, bundle);
  const first = await operator.read(bundle.digest);
  const recompressed = gzipSync(rawOf(bundle.parts[1]), { level: 0 });
  await store.redis.set(partKey(store, bundle.parts[1].hash), recompressed);
  const second = await operator.read(bundle.digest);
  const given = await buffer(second.parts[0].gzipped.chunks());
  expect([second.copy, given]).toEqual([first.copy, recompressed]);
});

test("one push repairs a verified bundle that lost one part and had another spoiled", async () => {
  const operator = liveStore(store);
  await uploadBundle(store, bundle);
  await operator.read(bundle.digest);
  await store.redis.del(partKey(store, bundle.parts[1].hash));
  await store.redis.set(partKey(store, bundle.parts[2].hash), "garbage");
  await expect(operator.read(bundle.digest)).rejects.toMatchObject({ code: "BlobCorrupt" });
  await uploadBundle(store, bundle);
  expect((await operator.read(bundle.digest)).digest).toBe(bundle.digest);
});

test("an index that points at another sound bundle is corrupt, also once verified", async () => {
  const operator = liveStore(store);
  await uploadBundle(store, bundle);
  await operator.read(bundle.digest);
  const other = bundleOf({ "skills/z/SKILL.md": "z" });
  await uploadBundle(store, other);
  await store.redis.set(indexKey(store, bundle.digest), other.parts[0].hash);
  await expect(readBundle(store, bundle.digest)).rejects.toMatchObject({ code: "BlobCorrupt" });
  await expect(operator.read(bundle.digest)).rejects.toMatchObject({ code: "BlobCorrupt" });
});

test.each(FORGERIES)("a blob with %s is refused as %s", async (_, code, make) => {
  const forged = make();
  await forged.storeIn(store);
  await expect(readBundle(store, forged.digest)).rejects.toMatchObject({ code });
});

describe("pins", () => {
  const placement = { digest: bundle.digest, pool: "default" };

  test("of a pin and a retirement that race, exactly one wins", async () => {
    const other = { ...store, redis: store.redis.duplicate() };
    const winners = new Set();
    for (let round = 0; round < 200; round++) {
      const rivals = [
        () => pin(store, placement, "leaf", 60_000),
        () => retireUnlessPinned(other, placement),
      ];
      const outcomes = await Promise.all(
        (round % 2 ? rivals : rivals.reverse()).map((start) => start()),
      );
      winners.add(outcomes.filter(Boolean).length);
      await unpin(store, placement, "leaf");
      await reinstate(store, [placement]);
    }
    other.redis.disconnect();
    expect([...winners]).toEqual([1]);
  });

  test("a pin that is not renewed lapses", async () => {
    await pin(store, placement, "crashed", 30);
    await expect.poll(() => retireUnlessPinned(store, placement)).toBe(true);
  });

  test("a digest is idle only once its last leaf is long enough gone", async () => {
    expect(await isIdle(store, placement, 60_000)).toBe(true);
    await pin(store, placement, "leaf", 60_000);
    expect(await isIdle(store, placement, 0)).toBe(false);
    await unpin(store, placement, "leaf");
    expect([await isIdle(store, placement, 0), await isIdle(store, placement, 60_000)]).toEqual([
      true,
      false,
    ]);
  });

  test("retiring a digest from one pool leaves it open in another", async () => {
    await retireUnlessPinned(store, placement);
    expect(await pin(store, { ...placement, pool: "other" }, "leaf", 1000)).toBe(true);
  });
});
