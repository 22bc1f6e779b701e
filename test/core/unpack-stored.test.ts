import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { beforeEach, expect, test } from "vitest";
import { encodeHeader } from "../../core/bundle/tar.ts";
import { indexKey, partKey } from "../../core/store/keys.ts";
import { unpackStored } from "../../core/store/unpack-stored.ts";
import { uploadBundle } from "../../core/store/upload.ts";
import { bundleOf, rawOf } from "../support/bundles.ts";
import { tempDir } from "../support/files.ts";
import { FORGERIES } from "../support/forged.ts";
import { useRedis } from "../support/redis.ts";

const store = useRedis();
beforeEach(() => store.redis.flushall());

const TREE = {
  "skills/a/SKILL.md": "a",
  "skills/a/empty": "",
  "skills/large/data.bin": randomBytes(9 << 20),
  "skills/large/run": "#!/bin/sh",
  [`skills/z/${"long/".repeat(70)}é.md`]: "z",
  "memory/MEMORY.md": "m",
};
const bundle = bundleOf(TREE);

async function expectRefusal(digest: string, code: string) {
  const root = tempDir();
  await expect(unpackStored(store, digest, join(root, "out"))).rejects.toMatchObject({ code });
  expect(readdirSync(root)).toEqual([]);
}

test("small and large parts are written whole, with their modes", async () => {
  await uploadBundle(store, bundle);
  const out = join(tempDir(), "out");
  expect(await unpackStored(store, bundle.digest, out)).toBe(6);
  for (const [path, data] of Object.entries(TREE))
    expect(readFileSync(join(out, path)).equals(Buffer.from(data)), path).toBe(true);
  expect(JSON.parse(readFileSync(join(out, "manifest.json"), "utf8"))).toEqual(bundle.manifest);
  const isExecutable = (name) => (statSync(join(out, "skills/large", name)).mode & 0o100) !== 0;
  expect(["run", "data.bin"].map(isExecutable)).toEqual([true, false]);
});

test("a large part that names a path outside is corrupt, and writes nothing there", async () => {
  await uploadBundle(store, bundle);
  const large = bundle.parts.find(({ name }) => name === "skills/large");
  const raw = rawOf(large);
  encodeHeader({ path: "../escaped", size: 9 << 20, executable: false }).copy(raw);
  await store.redis.set(partKey(store, large.hash), gzipSync(raw, { level: 0 }));
  await expectRefusal(bundle.digest, "BlobCorrupt");
});

test("the parts of another bundle are not taken for this one", async () => {
  const other = bundleOf({ "skills/a/SKILL.md": "other" });
  await uploadBundle(store, other);
  await store.redis.set(indexKey(store, bundle.digest), other.parts[0].hash);
  await expectRefusal(bundle.digest, "BlobCorrupt");
});

test.each(FORGERIES)("a blob with %s is refused as %s", async (_, code, make) => {
  const forged = make();
  await forged.storeIn(store);
  await expectRefusal(forged.digest, code);
});
