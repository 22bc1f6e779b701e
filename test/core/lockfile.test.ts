import * as fc from "fast-check";
import { expect, test } from "vitest";
import { formatLockfile } from "../../core/lockfile.ts";
import { bundleOf, lockfileOf } from "../support/bundles.ts";

const tree = { "skills/a/SKILL.md": "a", "skills/b/SKILL.md": "b", "skills/b/more.md": "b" };

test("formatting loses nothing, whatever the names hold", async () => {
  const name = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("a\n  b", '", "', "{\n}"));
  await fc.assert(
    fc.property(fc.array(name), (names) => {
      const dropped = names.map((text) => ({ name: text, reason: "shadowed" }));
      const lockfile = { ...lockfileOf(bundleOf(tree)), commands: names, dropped };
      expect(JSON.parse(formatLockfile(lockfile))).toEqual(lockfile);
    }),
  );
});

test("an edit to a skill changes the digest's line and that skill's", () => {
  const lines = (files) => formatLockfile(lockfileOf(bundleOf(files))).split("\n");
  const before = lines(tree);
  expect(
    lines({ ...tree, "skills/b/more.md": "c" }).filter((line) => !before.includes(line)),
  ).toEqual([expect.stringContaining('"digest"'), expect.stringContaining('"name": "b"')]);
});
