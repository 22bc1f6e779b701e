import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { unpackBundle } from "../../core/bundle/unpack.ts";
import { asStored, bundleOf } from "../support/bundles.ts";
import { readTree, tempDir, writeTree } from "../support/files.ts";

const TREE = { "skills/a/SKILL.md": "A", "skills/a/run": "#!/bin/sh\n", "memory/MEMORY.md": "M" };

test("a bundle unpacks whole, with its manifest and modes", async () => {
  const dir = join(tempDir(), "new/out");
  await unpackBundle(asStored(bundleOf(TREE)), dir);
  expect(readTree(dir)).toEqual({ ...TREE, "manifest.json": expect.stringContaining("skills/a") });
  expect(statSync(join(dir, "skills/a/run")).mode & 0o100).toBe(0o100);
});

test("a folder that holds something is left as it was", async () => {
  const root = writeTree(tempDir(), { "out/mine": "keep" });
  await expect(unpackBundle(asStored(bundleOf(TREE)), join(root, "out"))).rejects.toMatchObject({
    code: "destination_exists",
  });
  expect(readTree(root)).toEqual({ "out/mine": "keep" });
});

test("bytes that do not hash to the digest are never written", async () => {
  const root = tempDir();
  const bundle = asStored(bundleOf(TREE));
  bundle.parts[0].raw[512] ^= 1;
  await expect(unpackBundle(bundle, join(root, "out"))).rejects.toMatchObject({
    code: "BlobCorrupt",
  });
  expect(readdirSync(root)).toEqual([]);
});
