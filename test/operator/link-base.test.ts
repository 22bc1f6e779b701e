import { queryObjects } from "node:v8";
import { expect, test } from "vitest";
import { bestBase, relativesOf } from "../../operator/pods/link-base.ts";
import { asStored, bundleOf } from "../support/bundles.ts";

const copyOf = (shared: string, own: number) =>
  asStored(bundleOf({ "skills/shared/SKILL.md": shared, "skills/own/SKILL.md": `v${own}` })).copy;
const revisions = Array.from({ length: 20 }, (_, n) => copyOf("same", n));

test("revisions are hashed together with those that share their files, up to a limit", () => {
  const [first, second, third] = revisions;
  const stranger = copyOf("other", 100);
  expect(relativesOf(first, [first, stranger, second, third])).toEqual([first, second, third]);
  expect(relativesOf(first, revisions)).toEqual(revisions.slice(0, 16));
});

test("of bases that save about as much, the one with a spare is taken, unless it saves nothing", () => {
  const [target, first, second] = revisions;
  const stranger = copyOf("other", 100);
  expect(bestBase(target, [first, second], second.digest)).toBe(second);
  expect(bestBase(target, [stranger, first], stranger.digest)).toBe(first);
});

test("choosing among many revisions keeps no comparison of each pair", () => {
  const many = Array.from({ length: 40 }, (_, n) => copyOf("same", n));
  // Each comparison has a Map. Counting collects the garbage first.
  const before = queryObjects(Map, { format: "count" });
  for (const [at, target] of many.entries()) bestBase(target, many.slice(0, at));
  expect(queryObjects(Map, { format: "count" }) - before).toBeLessThan(2 * many.length);
});
