import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { fileOf } from "../../cli/resolve/pins/snapshot.ts";
import { tempDir, writeTree } from "../support/files.ts";

const FILES = ["f", "d/f", "d/d/f"];
const LINKS = ["l", "d/l", "d/d/l"];
const path = fc
  .array(fc.constantFrom("f", "d", "l", "..", "."), { minLength: 1, maxLength: 3 })
  .map((steps) => steps.join("/"));

/** A commit whose files hold their own paths. */
function commitWith(targets: string[]) {
  const folder = (depth: number) =>
    new Map([
      ["f", { mode: "100644", id: FILES[depth], size: 1 }],
      ["l", { mode: "120000", id: targets[depth], size: 1 }],
      ...(depth < 2 ? [["d", folder(depth + 1)]] : []),
    ]);
  return { id: "c", tree: folder(0), read: (leaves) => leaves.map(({ id }) => Buffer.from(id)) };
}

function onDisk(file: string): string | undefined {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return undefined;
  }
}

test("a link in a commit leads where it would in a checkout", async () => {
  let found = 0;
  await fc.assert(
    fc.property(fc.tuple(path, path, path), (targets) => {
      // Deep enough that no path which leaves the checkout finds anything.
      const root = join(tempDir(), "x/".repeat(16));
      writeTree(root, Object.fromEntries(FILES.map((file) => [file, file])));
      for (const [index, link] of LINKS.entries()) symlinkSync(targets[index], join(root, link));
      for (const wanted of LINKS.flatMap((link) => [
        link,
        `${link}/f`,
        `${link}/../f`,
        `${link}/l`,
      ])) {
        const expected = onDisk(root + wanted);
        if (expected) found += 1;
        expect(fileOf(commitWith(targets), wanted)?.toString(), wanted).toBe(expected);
      }
    }),
  );
  expect(found).toBeGreaterThan(0);
});
