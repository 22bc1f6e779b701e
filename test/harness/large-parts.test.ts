import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { gunzipSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { digestOf, hexOf } from "../../core/digest.ts";
import { partKey } from "../../core/store/keys.ts";
import { bundledMemory, ConfigResolver } from "../../harness-lib/index.ts";
import { definition, useLocalLeaves } from "../support/local-leaf.ts";
import { call, orders, outputsOf } from "../support/scripts.ts";

const local = useLocalLeaves();

/** More than the harness holds of a part. */
const large = randomBytes(4_500_000);
const TREE = {
  "memory/MEMORY.md": "THE_INDEX",
  "memory/large.bin": large,
  "memory/small.md": "small",
  "context/user/CLAUDE.md": "THE_RULES",
  "context/user/data/large.bin": large,
  "skills/big/SKILL.md": "THE_SKILL",
  "skills/big/large.bin": large,
};
const CONTENTS = {
  skills: [definition("big", "skills/big/SKILL.md")],
  context: [{ path: "context/user/CLAUDE.md", bodyOffset: 0 }],
};
const shell = (command: string) => ({ prompt: orders(call("bash", { command })) });

test("large private parts reach a leaf whole and read-only, and the harness holds only its prompt's files", async () => {
  const bundle = await local.push(TREE, CONTENTS);
  const config = await new ConfigResolver(local.store).resolve(bundle);
  expect(config.privateFiles.map(({ path }) => path)).toEqual([
    "context/user/CLAUDE.md",
    "memory/MEMORY.md",
  ]);
  expect(await config.text({ path: "skills/big/SKILL.md" })).toBe("THE_SKILL");
  expect(await config.text({ path: "memory/small.md" })).toBe("small");

  const command = `sha256sum <../config/memory/large.bin; sha256sum <~/.claude/data/large.bin
    find ../config -perm -200 | wc -l`;
  const leaf = await local.run(shell(command), { bundle });
  const sum = `${hexOf(digestOf(large))}  -\n`;
  expect(outputsOf(leaf)[0]).toContain(`${sum}${sum}0`);
  expect(JSON.stringify(local.model.requests[0].body)).toMatch(/THE_RULES.*THE_INDEX/);
});

test("a resolver of memory sees all of a large one, and the leaf gets only what it gives", async () => {
  const bundle = await local.push(TREE, CONTENTS);
  const resolve = async (config) =>
    (await bundledMemory.resolve(config)).filter(({ name }) => name !== "large.bin");
  const leaf = await local.run(shell("echo ../config/memory/*"), { bundle, memory: { resolve } });
  expect(outputsOf(leaf)[0].trim()).toBe("../config/memory/MEMORY.md ../config/memory/small.md");
});

test("a large private part is sent as it is stored now, or not at all", async () => {
  const bundle = await local.push(TREE, CONTENTS);
  const { manifest, streamedParts } = await new ConfigResolver(local.store).resolve(bundle);
  const key = partKey(local.store, manifest.parts.find(({ name }) => name === "memory").hash);
  const memory = streamedParts.find(({ name }) => name === "memory");
  const recompressed = gzipSync(gunzipSync(await local.store.redis.getBuffer(key)), { level: 0 });
  await local.store.redis.set(key, recompressed);
  expect((await buffer((await memory.open()).chunks())).equals(recompressed)).toBe(true);
  await local.store.redis.del(key);
  await expect(memory.open()).rejects.toMatchObject({ code: "BlobMissing" });
});

test("a large private part that is corrupt is refused", async () => {
  const bundle = await local.push(TREE, CONTENTS);
  const { manifest } = await new ConfigResolver(local.store).resolve(bundle);
  const key = partKey(local.store, manifest.parts.find(({ name }) => name === "memory").hash);
  await local.store.redis.setrange(key, 3_000_000, "spoiled");
  const resolving = new ConfigResolver(local.store).resolve(bundle);
  await expect(resolving).rejects.toMatchObject({ code: "BlobCorrupt" });
});
