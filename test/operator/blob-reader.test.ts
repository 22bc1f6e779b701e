import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { indexKey, partKey } from "../../core/store/keys.ts";
import { uploadBundle } from "../../core/store/upload.ts";
import { liveStore } from "../../operator/live-store.ts";
import { BlobReader } from "../../operator/revisions/blob-reader.ts";
import { asStored, bundleOf, rawOf } from "../support/bundles.ts";
import { FORGERIES } from "../support/forged.ts";
import { useRedis } from "../support/redis.ts";

const store = useRedis();
beforeEach(() => store.redis.flushall());

/** More than two slices. */
const large = randomBytes(2_500_000);
const revision = (n: number) =>
  bundleOf({ "skills/a/SKILL.md": `v${n}`, "skills/b/SKILL.md": large, "memory/MEMORY.md": "m" });
const largeKey = () => partKey(store, revision(0).parts.at(-1).hash);

async function pushed(n: number) {
  const bundle = revision(n);
  await uploadBundle(store, bundle);
  return bundle;
}

/** How many times Redis sends the large part during `work`. */
async function readsOfLarge(work: () => Promise<unknown>) {
  const sent = async () => Number(/total_net_output_bytes:(\d+)/.exec(await store.redis.info())[1]);
  const before = await sent();
  await work();
  return Math.round(((await sent()) - before) / large.length);
}

/** Changes one byte of the large part's last slice, and keeps its length. */
async function spoilLarge() {
  const value = await store.redis.getBuffer(largeKey());
  value[value.length - 5000] ^= 1;
  await store.redis.set(largeKey(), value);
}

test.each(FORGERIES)("a blob with %s is refused as %s", async (_, code, make) => {
  const forged = make();
  await forged.storeIn(store);
  await expect(liveStore(store).read(forged.digest)).rejects.toMatchObject({ code });
});

test.each([
  ["nothing", () => Buffer.alloc(0)],
  ["half of it", (value) => value.subarray(0, value.length / 2)],
  ["its first slice", (value) => value.subarray(0, 2 ** 20)],
  ["a zero after it", (value) => Buffer.concat([value, Buffer.of(0)])],
  ["megabytes of zeros after it", (value) => Buffer.concat([value, Buffer.alloc(5e6)])],
  ["text after it", (value) => Buffer.concat([value, Buffer.from("more")])],
  ["another member after it", (value) => Buffer.concat([value, gzipSync("more")])],
])("a part that is stored as %s is corrupt", async (_, change) => {
  const { digest } = await pushed(0);
  await store.redis.set(largeKey(), change(await store.redis.getBuffer(largeKey())));
  await expect(liveStore(store).read(digest)).rejects.toMatchObject({ code: "BlobCorrupt" });
  expect(await store.redis.exists(largeKey())).toBe(0);
});

describe.each([
  ["a Redis with DIGEST", "+digest", 0],
  ["a Redis without it", "-digest", 1],
])("on %s", (_, rule, readsForEdit) => {
  beforeEach(async ({ skip }) => {
    const [hasCommand] = await store.redis.command("INFO", "digest");
    if (!hasCommand) return skip(rule === "+digest");
    await store.redis.acl("SETUSER", "default", rule);
  });

  test(`an edit reads the other parts ${readsForEdit} times`, async () => {
    const operator = liveStore(store);
    await operator.read((await pushed(0)).digest, 0);
    const edited = await pushed(1);
    expect(await readsOfLarge(() => operator.read(edited.digest, 0))).toBe(readsForEdit);
    expect((await operator.read(edited.digest, 0)).copy).toEqual(asStored(edited).copy);
  });

  test("an interval reads a part once, however many revisions have it", async () => {
    const operator = liveStore(store);
    const digests = [];
    for (let n = 0; n < 5; n++) digests.push((await pushed(n)).digest);
    for (const digest of digests) await operator.read(digest, 0);
    const last = Date.now();
    await expect.poll(() => Date.now()).toBeGreaterThan(last);
    const since = Date.now();
    const round = () => Promise.all(digests.map((digest) => operator.read(digest, since)));
    expect(await readsOfLarge(round)).toBe(1);
  });

  test("an edit finds that a part which it did not touch was overwritten", async () => {
    const operator = liveStore(store);
    await operator.read((await pushed(0)).digest, 0);
    await spoilLarge();
    const { digest } = await pushed(1);
    await expect(operator.read(digest, 0)).rejects.toMatchObject({ code: "BlobCorrupt" });
    await pushed(1);
    expect((await operator.read(digest, 0)).digest).toBe(digest);
  });

  test("an edit finds that a part which it did not touch is gone", async () => {
    const operator = liveStore(store);
    await operator.read((await pushed(0)).digest, 0);
    const { digest } = await pushed(1);
    await store.redis.del(largeKey());
    await expect(operator.read(digest, 0)).rejects.toMatchObject({ code: "BlobMissing" });
  });
});

test("bytes that were made to match Redis's checksum are found at the next interval", async () => {
  const fooled = store.redis.duplicate().on("error", () => {});
  onTestFinished(() => fooled.disconnect());
  fooled.eval = async (_script, count) => Array(count).fill("the same");
  const operator = liveStore({ ...store, redis: fooled });
  const { digest } = await pushed(0);
  await operator.read(digest, 0);
  await spoilLarge();
  await operator.read(digest, 0);
  await expect(operator.read(digest, Date.now() + 1)).rejects.toMatchObject({
    code: "BlobCorrupt",
  });
});

test.each([100, 10_000_000])(
  "with a cache of %i bytes, a digest that its known parts do not hash to is refused",
  async (rawCacheBytes) => {
    const reader = new BlobReader(store, { rawCacheBytes });
    const { digest, parts } = await pushed(0);
    await reader.read(digest, 0);
    const edited = await pushed(1);
    expect((await reader.read(edited.digest, 0)).copy).toEqual(asStored(edited).copy);
    const claimed = revision(2).digest;
    await store.redis.set(indexKey(store, claimed), parts[0].hash);
    await expect(reader.read(claimed, 0)).rejects.toMatchObject({ code: "BlobCorrupt" });
  },
);

test("a pod is sent no byte that was stored after the part verified", async () => {
  // More than the operator keeps of what is stored.
  const bundle = bundleOf({ "skills/a/SKILL.md": randomBytes(26_000_000) });
  const [, part] = bundle.parts;
  await uploadBundle(store, bundle);
  const { parts } = await liveStore(store).read(bundle.digest);
  await store.redis.set(partKey(store, part.hash), gzipSync(rawOf(part).fill(1), { level: 0 }));
  await expect(buffer(parts[0].gzipped.chunks())).rejects.toMatchObject({ code: "BlobCorrupt" });
});

test("reading ahead of a resource deletes nothing, so its fault is still reported", async () => {
  const operator = liveStore(store);
  const { digest } = await pushed(0);
  await spoilLarge();
  operator.readAhead(digest);
  await expect(operator.read(digest, 0)).rejects.toMatchObject({ code: "BlobCorrupt" });
});
