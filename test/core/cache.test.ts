import { randomBytes } from "node:crypto";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { PromoteError } from "../../core/error.ts";
import { PodCache } from "../../core/sandbox/cache.ts";
import { copyName } from "../../core/sandbox/paths.ts";
import { asStored, bundleOf, streamed } from "../support/bundles.ts";
import { readTree, tempDir } from "../support/files.ts";
import { localShell, SHELLS } from "../support/shell.ts";

const SHARED = {
  "skills/a/SKILL.md": "a",
  "skills/a/run": "#!/bin/sh\n",
  "skills/it's é $HOME */SKILL.md": "b",
  "plugins/kit/skills/c/SKILL.md": "c",
  "plugins/kit/-rf": "d",
  "prompts/go.md": "go",
  // UTF-16 and UTF-8 put these two in different orders.
  "prompts/\u{1f600}.md": "#!",
  "prompts/\uff5e.md": "#!",
};
const PRIVATE = {
  "memory/MEMORY.md": "mine",
  "context/user/CLAUDE.md": "mine",
  "prompt/system.md": "mine",
};

describe.each(SHELLS)("a pod's cache under %s", (_, path) => {
  function open() {
    const root = join(tempDir(), "cache");
    const cache = new PodCache(localShell(path), root);
    onTestFinished(() => cache.close());
    async function install(tree, options?) {
      const { parts, copy } = asStored(bundleOf(tree));
      const { sentBytes: bytes, diskBytes } = await cache.install(parts, copy, options);
      return { copy, bytes, diskBytes, dir: join(root, copyName(copy.digest)) };
    }
    return { root, cache, install };
  }

  test("gets the shared files, and neither memory, context nor the manifest", async () => {
    const { cache, install } = open();
    const { copy, dir } = await install({ ...SHARED, ...PRIVATE });
    expect(readTree(dir)).toEqual(SHARED);
    expect(statSync(join(dir, "skills/a/run")).mode & 0o777).toBe(0o755);
    expect(await cache.isIntact(copy)).toBe(true);
    expect(await cache.list()).toEqual({ digests: [copy.digest], leftovers: [] });
  });

  test("holds a bundle that has nothing to share", async () => {
    const { cache, install } = open();
    expect(await cache.isIntact((await install(PRIVATE)).copy)).toBe(true);
  });

  test("links unchanged parts, and leaves the base as it was", async () => {
    const { install } = open();
    const first = await install(SHARED);
    const second = await install(
      { ...SHARED, "skills/a/SKILL.md": "edited" },
      { base: first.copy },
    );
    const inode = ({ dir }) => statSync(join(dir, "prompts/go.md")).ino;
    expect(inode(second)).toBe(inode(first));
    expect(second.bytes).toBeLessThan(first.bytes / 2);
    expect(readTree(first.dir)).toEqual(SHARED);
  });

  test("gives the same tree from any base", async () => {
    const { cache, install } = open();
    const tree = fc.dictionary(
      fc.constantFrom(...Object.keys(SHARED)),
      fc.constantFrom("1", "2", "3".repeat(20_000)),
      {
        noNullPrototype: true,
      },
    );
    await fc.assert(
      fc.property(tree, tree, fc.boolean(), async (before, after, isPrepared) => {
        const base = (await install(before)).copy;
        if (isPrepared) await cache.prepare(base);
        const { copy, dir } = await install(after, { base });
        expect(readTree(dir)).toEqual(after);
        expect(existsSync(join(dir, "plugins"))).toBe(
          Object.keys(after).some((name) => name.startsWith("plugins")),
        );
        expect(await cache.isIntact(copy)).toBe(true);
      }),
      { numRuns: 25 },
    );
  });

  test("40 edits beside a large file each cost the edit, and the estimate covers what they take", async () => {
    const { cache, install } = open();
    const large = randomBytes(1_000_000);
    const edit = (n, base?) =>
      install({ "skills/a/SKILL.md": `v${n}`, "skills/a/assets/large.bin": large }, { base });
    let last = await edit(0);
    let estimate = last.diskBytes;
    for (let n = 1; n <= 40; n++) {
      if (n % 2) await cache.prepare(last.copy);
      last = await edit(n, last.copy);
      estimate += last.diskBytes;
      expect(last.bytes).toBeLessThan(5000);
    }
    expect(await cache.isIntact(last.copy)).toBe(true);
    expect(await cache.measure()).toBeGreaterThan(large.length);
    expect(await cache.measure()).toBeLessThanOrEqual(estimate);
    expect(estimate).toBeLessThan(3 * large.length);
  });

  test("gives the same tree from any base within a large skill, and leaves the base intact", async () => {
    const { cache, install } = open();
    const paths = ["x", "x/y", "x/z/deep", ".hidden", "it's */-rf", "SKILL.md"];
    const large = "l".repeat(70_000);
    const tree = fc
      .dictionary(fc.constantFrom(...paths), fc.constantFrom("1", "2", "#!"))
      .filter((files) => !(files.x && (files["x/y"] || files["x/z/deep"])))
      .map((files) => Object.entries({ ...files, large }))
      .map((files) => Object.fromEntries(files.map(([path, data]) => [`skills/a/${path}`, data])));
    await fc.assert(
      fc.property(tree, tree, fc.boolean(), async (before, after, isPrepared) => {
        const base = await install(before);
        if (isPrepared) await cache.prepare(base.copy);
        const { copy, dir } = await install(after, { base: base.copy });
        expect(readTree(dir)).toEqual(after);
        expect(statSync(join(dir, "skills/a/large")).ino).toBe(
          statSync(join(base.dir, "skills/a/large")).ino,
        );
        expect([await cache.isIntact(copy), await cache.isIntact(base.copy)]).toEqual([true, true]);
      }),
      { numRuns: 15 },
    );
  });

  test("drops hundreds of files from beside a large one", async () => {
    const { install } = open();
    const kept = { "skills/a/large": "l".repeat(70_000) };
    const many = Array.from({ length: 300 }, (_, i) => [`skills/a/d${i % 3}/it's ${i}`, "x"]);
    const base = (await install({ ...kept, ...Object.fromEntries(many) })).copy;
    const { dir, bytes } = await install(kept, { base });
    expect([readdirSync(join(dir, "skills/a")), bytes < 100]).toEqual([["large"], true]);
  });

  test("writes nothing if a base turns out damaged and the whole copy does not fit", async () => {
    const { cache, install } = open();
    const large = { "skills/a/large": "l".repeat(200_000) };
    const { copy, dir } = await install(large);
    rmSync(join(dir, "skills/a/large"));
    await expect(
      install({ ...large, "skills/a/new": "1" }, { base: copy, freeBytes: 100_000 }),
    ).rejects.toMatchObject({ code: "DiskFull" });
    expect(await cache.list()).toEqual({ digests: [copy.digest], leftovers: [] });
  });

  const inPlace = (dir: string) => {
    writeFileSync(join(dir, "prompts/go.md"), "no");
    utimesSync(join(dir, "prompts/go.md"), 0, 0);
  };
  describe.each([
    ["a changed file", false, (dir) => writeFileSync(join(dir, "prompts/go.md"), "no")],
    ["an added file", false, (dir) => writeFileSync(join(dir, "prompts/new.md"), "")],
    ["a missing file", false, (dir) => rmSync(join(dir, "prompts/go.md"))],
    ["an added link", false, (dir) => symlinkSync("go.md", join(dir, "prompts/link"))],
    ["a change that kept the file's time", true, inPlace],
    ["a changed mode", true, (dir) => chmodSync(join(dir, "prompts/go.md"), 0o755)],
  ])("with %s", (_, distrustBase, damage) => {
    test.each([false, true])(
      "is not intact, is not linked from, and can be replaced (spare: %s)",
      async (isPrepared) => {
        const { cache, install } = open();
        const { copy, dir } = await install(SHARED);
        damage(dir);
        if (isPrepared) await cache.prepare(copy);
        expect(await cache.isIntact(copy)).toBe(false);
        const next = await install(
          { ...SHARED, "skills/a/SKILL.md": "edited" },
          { base: copy, distrustBase },
        );
        expect(await cache.isIntact(next.copy)).toBe(true);
        await install(SHARED);
        expect(await cache.isIntact(copy)).toBe(true);
      },
    );
  });

  test("shows nothing of an archive that lacks a part", async () => {
    const { root, cache } = open();
    const { parts, copy } = asStored(bundleOf(SHARED));
    await expect(cache.install(parts.slice(1), copy)).rejects.toMatchObject({
      code: "CacheWriteFailed",
    });
    expect(readdirSync(root)).toEqual([]);
  });

  test("an edit over a spare sends and checks only its own parts, unless the spare is gone", async () => {
    const { root, cache, install } = open();
    const first = await install(SHARED);
    const edited = { ...SHARED, "skills/it's é $HOME */SKILL.md": "2", "plugins/kit/-rf": "2" };
    await cache.prepare(first.copy);
    const second = await install(edited, { base: first.copy });
    expect(second.bytes).toBeLessThan(first.copy.bytes);

    await cache.prepare(second.copy);
    rmSync(join(root, ".spare"), { recursive: true });
    const third = await install({ ...edited, "prompts/go.md": "3" }, { base: second.copy });
    expect(await cache.isIntact(third.copy)).toBe(true);
  });

  test.each([1, 60_000])(
    "an edit of %i bytes over a spare whose archive lost a part shows nothing",
    async (size) => {
      const { cache, install } = open();
      const base = (await install(SHARED)).copy;
      await cache.prepare(base);
      const { parts, copy } = asStored(bundleOf({ ...SHARED, "prompts/go.md": "2".repeat(size) }));
      const cut = parts.map((part) => ({ ...part, gzipped: streamed(gzipSync("")) }));
      await expect(cache.install(cut, copy, { base })).rejects.toMatchObject({
        code: "CacheWriteFailed",
      });
      expect((await cache.list()).digests).toEqual([base.digest]);
    },
  );

  test("two shells that install one copy at once leave it intact, and nothing else", async () => {
    const { root, cache } = open();
    const rival = new PodCache(localShell(path), root);
    onTestFinished(() => rival.close());
    const { parts, copy } = asStored(bundleOf(SHARED));
    for (let round = 0; round < 20; round++) {
      const results = await Promise.allSettled([cache, rival].map((it) => it.install(parts, copy)));
      expect(results.map(({ status }) => status)).toContain("fulfilled");
      expect([await cache.isIntact(copy), readdirSync(root)]).toEqual([
        true,
        [copyName(copy.digest)],
      ]);
      await cache.remove(copy.digest);
    }
  });

  test("uses a prepared spare once, and never one from before a repair", async () => {
    const { root, cache, install } = open();
    const first = await install(SHARED);
    await cache.prepare(first.copy);
    expect(statSync(join(root, ".spare")).mode & 0o777).toBe(0o700);
    const second = await install({ ...SHARED, "skills/a/SKILL.md": "2" }, { base: first.copy });
    expect([await cache.isIntact(second.copy), readdirSync(join(root, ".spare"))]).toEqual([
      true,
      [],
    ]);

    await cache.prepare(first.copy);
    inPlace(first.dir);
    await install(SHARED);
    const third = await install({ ...SHARED, "skills/a/SKILL.md": "3" }, { base: first.copy });
    expect(await cache.isIntact(third.copy)).toBe(true);
  });

  test("a small edit over a spare arrives byte for byte, and leaves the base intact", async () => {
    const { cache, install } = open();
    const awkward = fc.constantFrom(
      "%s",
      "\\",
      "\\c",
      "'",
      "\0",
      "0",
      "7",
      "\n",
      "$(x)",
      "\xff",
      "-",
    );
    const everyByte = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
    const content = fc.array(awkward).map((items) => Buffer.from(items.join(""), "latin1"));
    const path = "skills/it's é $HOME */SKILL.md";
    const base = (await install(SHARED)).copy;
    await fc.assert(
      fc.property(content, async (data) => {
        await cache.prepare(base);
        const { copy, dir, bytes } = await install({ ...SHARED, [path]: data }, { base });
        expect(readFileSync(join(dir, path))).toEqual(data);
        // A compressed archive would be smaller than the tar's end marker.
        expect(bytes).toBeGreaterThan(1024);
        expect(await cache.findDamaged([base, copy])).toEqual([]);
        await cache.remove(copy.digest);
      }),
      { numRuns: 10, examples: [[everyByte]] },
    );
  });

  test("a spare that another shell has replaced is not used", async () => {
    const { root, cache, install } = open();
    const rival = new PodCache(localShell(path), root);
    onTestFinished(() => rival.close());
    const base = (await install(SHARED)).copy;
    await cache.prepare(base);
    await rival.prepare(base);
    const { copy } = await install({ ...SHARED, "prompts/go.md": "2" }, { base });
    expect([await cache.isIntact(copy), readdirSync(join(root, ".spare")).length]).toEqual([
      true,
      1,
    ]);
  });

  test("input that fails on the way shows nothing, and gives its own error", async () => {
    const { root, cache } = open();
    const { parts, copy } = asStored(
      bundleOf({ "skills/a/x": randomBytes(3e6), "skills/b/x": "" }),
    );
    parts[1].gzipped.chunks = () => {
      throw new PromoteError("BlobCorrupt", "It changed.");
    };
    await expect(cache.install(parts, copy)).rejects.toMatchObject({ code: "BlobCorrupt" });
    expect([cache.closed, existsSync(join(root, copyName(copy.digest)))]).toEqual([true, false]);
  });

  test.each([
    ["a file that all share", [0, 1, 2], (dir) => inPlace(dir)],
    ["its own file", [1], (dir) => writeFileSync(join(dir, "skills/a/SKILL.md"), "no")],
    ["a missing link", [1], (dir) => rmSync(join(dir, "prompts/go.md"))],
    ["an added file", [1], (dir) => writeFileSync(join(dir, "prompts/new.md"), "")],
    ["a missing copy", [1], (dir) => rmSync(dir, { recursive: true })],
    [
      "a link that became another file",
      [1],
      (dir) => {
        rmSync(join(dir, "prompts/go.md"));
        writeFileSync(join(dir, "prompts/go.md"), "no");
      },
    ],
    [
      "a name that reads as those of other files",
      [1],
      (dir) => {
        mkdirSync(join(dir, "prompts/go.md\n./prompts"), { recursive: true });
        writeFileSync(join(dir, "prompts/go.md\n./prompts/go.md"), "");
      },
    ],
  ])("of revisions that are hashed together, finds %s", async (_, expected, damage) => {
    const { cache, install } = open();
    const all = [];
    for (const text of ["0", "1", "2"]) {
      all.push(await install({ ...SHARED, "skills/a/SKILL.md": text }, { base: all.at(-1)?.copy }));
    }
    const copies = all.map(({ copy }) => copy);
    expect(await cache.findDamaged(copies)).toEqual([]);
    damage(all[1].dir);
    expect((await cache.findDamaged(copies)).map((copy) => copies.indexOf(copy))).toEqual(expected);
  });

  test("removes a copy and its spare, also twice", async () => {
    const { root, cache, install } = open();
    const { copy } = await install(SHARED);
    await cache.prepare(copy);
    await cache.remove(copy.digest);
    await cache.remove(copy.digest);
    expect(readdirSync(root)).toEqual([]);
  });
});
