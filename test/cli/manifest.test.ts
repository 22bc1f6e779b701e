import { expect, test } from "vitest";
import { parse } from "yaml";
import { laptop, skill } from "../support/laptop.ts";

test("the lockfile alone gives the same bytes, however an editor saved it", async () => {
  const author = laptop({
    ".claude/skills/on/SKILL.md": skill("A"),
    ".claude/commands/1_000.md": "Go",
  });
  const { lockfile } = await author.json("build", "--name", "no");
  const { stdout } = await author.promote("manifest");
  expect(parse(stdout, { version: "1.1" })).toEqual({
    apiVersion: "promote.dev/v1alpha1",
    kind: "PromotedBundle",
    metadata: { name: "no" },
    spec: { digest: lockfile.digest, lockfile },
  });

  const reordered = JSON.stringify(Object.fromEntries(Object.entries(lockfile).reverse()), null, 4);
  const ci = laptop({ "lock.json": `\ufeff${reordered.replaceAll("\n", "\r\n")}` });
  expect((await ci.promote("manifest", "lock.json")).stdout).toBe(stdout);
});

test("without a lockfile it says to build", async () => {
  expect(await laptop().promote("manifest")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("promote build"),
  });
});

test("the settings of the checks are remembered, and become spec.checks", async () => {
  const author = laptop({ ".claude/skills/a/SKILL.md": skill("A") });
  await author.json("build", "--check-threshold", "0", "--check-runs", "5");
  await author.json("build", "--check-cost", "2.5", "--forget", "check-runs");
  expect((await author.json("manifest")).spec.checks).toEqual({ threshold: 0, maxCostUsd: 2.5 });
  expect(await author.promote("build", "--check-threshold", "80")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("a score from 0 to 1"),
  });
});
