import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gunzipSync, gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { archiveOf } from "../../core/bundle/compress.ts";
import { inflatePart } from "../../core/bundle/gzip.ts";
import { createBudget, LIMITS } from "../../core/bundle/limits.ts";
import { packBundle } from "../../core/bundle/pack.ts";
import { parseManifest, parsePart } from "../../core/bundle/parse.ts";
import { pathProblem } from "../../core/bundle/paths.ts";
import { encodeEntries } from "../../core/bundle/tar.ts";
import { digestOf } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { bundleOf, NO_CONTENTS, rawOf } from "../support/bundles.ts";
import { readTree, tempDir, writeTree } from "../support/files.ts";
import { output } from "../support/run.ts";
import { SHELLS } from "../support/shell.ts";

const segment = fc.oneof(
  fc.constantFrom("a", "a-b", "a.b", "A", "skills", "é", "a b", "-x", "n".repeat(120)),
  fc
    .string({ unit: "grapheme", minLength: 1, maxLength: 12 })
    .filter((name) => !name.includes("/")),
);
const anyFile = fc.record({
  path: fc
    .tuple(
      fc.constantFrom("skills", "plugins", "prompts", "memory"),
      fc.array(segment, { maxLength: 4 }),
      segment,
    )
    .map(([root, dirs, name]) => [root, ...dirs, `${name}.file`].join("/"))
    .filter((path) => !pathProblem(path)),
  data: fc.uint8Array({ maxLength: 1100, size: "max" }).map((bytes) => Buffer.from(bytes)),
  executable: fc.boolean(),
});
const anyFiles = fc.uniqueArray(anyFile, { selector: (file) => file.path, minLength: 1 });
const pack = (files) => packBundle(NO_CONTENTS, files);

const GOLDEN = {
  "skills/review/SKILL.md": "Review it.\n",
  "skills/review/run": "#!/bin/sh\n",
  [`skills/review/${"long-".repeat(30)}/${"name-".repeat(25)}.md`]: "needs a PAX header",
  [`skills/review/${"deep/".repeat(25)}x.md`]: "needs the ustar prefix",
  "skills/résumé 日本/SKILL.md": "",
  "plugins/kit/skills/one/SKILL.md": "x".repeat(512),
  "plugins/kit/lib/a.js": "1",
  "memory/MEMORY.md": "- a fact\n",
};

describe("the digest", () => {
  test("of the golden bundle never changes", () => {
    expect(bundleOf(GOLDEN).digest).toMatchInlineSnapshot(
      `"sha256:dbb4d8b38b9bb1b8a368b4bd4e026f9a50880dc1283d0263f33eefbe6b9a4fa3"`,
    );
  });

  test("ignores the order of the files", async () => {
    const shuffled = anyFiles.chain((files) =>
      fc.tuple(fc.constant(files), fc.shuffledSubarray(files, { minLength: files.length })),
    );
    await fc.assert(fc.property(shuffled, ([a, b]) => pack(a).digest === pack(b).digest));
  });

  test("changes with any file's content, mode or path, and so does only that file's part", async () => {
    const edits = fc.constantFrom(
      (file) => ({ ...file, data: Buffer.concat([file.data, Buffer.of(0)]) }),
      (file) => ({ ...file, executable: !file.executable }),
      (file) => ({ ...file, path: `${file.path}2` }),
    );
    await fc.assert(
      fc.property(anyFiles, edits, ([first, ...rest], edit) => {
        const [before, after] = [pack([first, ...rest]), pack([edit(first), ...rest])];
        const known = new Set(before.parts.map((part) => part.hash));
        expect(after.digest).not.toBe(before.digest);
        expect(after.parts.filter((part) => !known.has(part.hash))).toHaveLength(2);
      }),
    );
  });

  test("is the sha256 of the gunzipped archive", async () => {
    const bundle = bundleOf(GOLDEN);
    expect(digestOf(gunzipSync(await buffer(archiveOf(bundle))))).toBe(bundle.digest);
  });
});

test("parsing gives back what was packed", async () => {
  await fc.assert(
    fc.property(anyFiles, (files) => {
      const {
        manifest,
        parts: [head, ...parts],
      } = pack(files);
      const parsed = parts.flatMap((part) => parsePart(part.name, rawOf(part)));
      expect(parseManifest(rawOf(head))).toEqual(manifest);
      expect(new Set(parsed)).toEqual(new Set(files.map((file) => ({ ...file }))));
    }),
  );
});

test("a damaged part is refused by name, or is itself canonical", async () => {
  await fc.assert(
    fc.property(anyFiles, fc.nat(), fc.nat(255), fc.boolean(), (files, at, byte, cut) => {
      const [, part] = pack(files).parts;
      const [name, raw] = [part.name, rawOf(part)];
      const damaged = Buffer.from(cut ? raw.subarray(0, at % raw.length) : raw);
      if (!cut) damaged[at % raw.length] = byte;
      try {
        return encodeEntries(parsePart(name, damaged)).equals(damaged);
      } catch (error) {
        return error instanceof PromoteError && error.code === "BlobInvalid";
      }
    }),
    { numRuns: 1000 },
  );
});

// zlib itself refuses the first two, and takes a NUL for the start of padding that it skips.
test.each(["\x1f\x9d", "more", "\0", "\0more"])(
  "%j after a part's gzip stream makes it corrupt",
  async (tail) => {
    const gzipped = gzipSync("part");
    expect(String(await inflatePart(gzipped, 4))).toBe("part");
    expect(
      await inflatePart(Buffer.concat([gzipped, Buffer.from(tail, "latin1")]), 4),
    ).toBeUndefined();
  },
);

test("only a bundle that requires something has format 2, and it reads back whole", () => {
  const tree = { "skills/a/SKILL.md": "A" };
  expect(bundleOf(tree).manifest.formatVersion).toBe(1);
  expect(bundleOf(tree).manifest).not.toHaveProperty("requires");
  const { manifest, parts } = bundleOf(tree, { effort: "max" });
  expect(manifest).toMatchObject({ formatVersion: 2, requires: ["effort"], effort: "max" });
  expect(parseManifest(rawOf(parts[0]))).toEqual(manifest);
});

test.each(SHELLS)("the tar of %s reads the archive", async (_, PATH) => {
  const dir = writeTree(tempDir(), { "bundle.tar.gz": await buffer(archiveOf(bundleOf(GOLDEN))) });
  await output("sh", ["-c", "mkdir out && tar -xzf bundle.tar.gz -C out"], {
    cwd: dir,
    env: { PATH },
  });
  expect(readTree(join(dir, "out"))).toEqual({ ...GOLDEN, "manifest.json": expect.any(String) });
});

test("each limit is refused by name", () => {
  const spend = (files: number, size: number) => () => {
    const charge = createBudget();
    for (let i = 0; i < files; i++) charge("a", size);
  };
  expect(spend(4, LIMITS.fileBytes)).not.toThrow();
  expect(spend(LIMITS.files, 1)).not.toThrow();
  expect(spend(1, LIMITS.fileBytes + 1)).toThrow("64 MiB");
  expect(spend(5, LIMITS.fileBytes)).toThrow("256 MiB");
  expect(spend(LIMITS.files + 1, 1)).toThrow("50,000 files");
});
