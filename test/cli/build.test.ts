import { chmodSync, existsSync, readFileSync, truncateSync, utimesSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { digestOf } from "../../core/digest.ts";
import { laptop, skill } from "../support/laptop.ts";

const FILES = {
  "~/.claude/skills/Zebra/SKILL.md": skill("Stripes"),
  "~/.claude/skills/ähnlich/SKILL.md": skill("Sorts after z in Swedish"),
  "~/.claude/skills/apple/SKILL.md": skill("Fruit"),
  "~/.claude/skills/apple/run": "#!/bin/sh\n",
  ".claude/commands/plan.md": "Plan $ARGUMENTS",
  "CLAUDE.md": "Amounts are cents.",
  "memory/MEMORY.md": "- a fact",
};

test("the digest ignores location, creation order, mtime, umask and locale", async () => {
  const { digest } = await laptop(FILES).json("build");
  const entries = Object.entries(FILES);
  const machine = fc.record({
    order: fc.shuffledSubarray(entries, { minLength: entries.length }),
    mtime: fc.nat(),
    umask: fc.constantFrom(0o002, 0o022, 0o077),
    LC_ALL: fc.constantFrom("C", "sv_SE.UTF-8", "tr_TR.UTF-8", "en_US.UTF-8"),
    TZ: fc.constantFrom("UTC", "Asia/Tokyo"),
  });
  await fc.assert(
    fc.property(machine, async ({ order, mtime, umask, ...env }) => {
      const other = laptop(Object.fromEntries(order), env);
      for (const [name] of order) {
        utimesSync(other.path(name), mtime, mtime);
        chmodSync(other.path(name), 0o666 & ~umask);
      }
      expect((await other.json("build")).digest).toBe(digest);
    }),
    { numRuns: 8 },
  );
});

test("--out writes an archive that hashes to the digest", async () => {
  const user = laptop(FILES);
  const { digest } = await user.json("build", "--out", "out/bundle.tar.gz");
  expect(digestOf(gunzipSync(readFileSync(user.path("out/bundle.tar.gz"))))).toBe(digest);
});

test("the lockfile remembers the options, and holds no path of the machine", async () => {
  const user = laptop(FILES);
  await user.json("build", "--entry", "/plan", "--name", "support");
  const first = user.lockfileText();
  expect((await user.json("build")).lockfile.options).toMatchObject({
    entry: "plan",
    name: "support",
  });
  expect(user.lockfileText()).toBe(first);
  expect(first).not.toContain("promote-test");
});

const token = `ghp_${"k3Jx9QmZ7".repeat(4)}`;
test.each([
  ["an unknown entry", ["--entry", "nope"], () => {}, 2, "unknown_entry"],
  ["a bad name", ["--name", "No Good"], () => {}, 2, "usage"],
  ["an unknown option", ["--nope"], () => {}, 2, "usage"],
  ["a credential", [], (user) => user.write({ "memory/ci.md": `\nuse ${token}` }), 3, "ci.md:2"],
  [
    "a file over the limit",
    [],
    (user) => truncateSync(user.path("~/.claude/skills/apple/run"), 2 ** 33),
    2,
    "64 MiB",
  ],
])("%s is refused with a remedy, and the lockfile stays", async (_, args, spoil, code, text) => {
  const user = laptop(FILES);
  await user.json("build");
  const before = user.lockfileText();
  spoil(user);
  const result = await user.promote("build", ...args);
  expect(result).toMatchObject({ code, stderr: expect.stringContaining(text) });
  expect(result.stderr).toContain("hint:");
  expect(result.stdout + result.stderr).not.toMatch(new RegExp(`${token}|\\n\\s+at `));
  expect(user.lockfileText()).toBe(before);
});

test("an empty configuration is refused", async () => {
  const user = laptop();
  const { code, stdout } = await user.promote("build", "--json");
  expect([code, JSON.parse(stdout).error.code]).toEqual([2, "empty_configuration"]);
  expect(existsSync(user.path(".claude"))).toBe(false);
});

test("a new --name says that later commands follow it, and each of them says the name", async () => {
  const user = laptop({ "CLAUDE.md": "Be brief." });
  await user.json("build");
  const renamed = await user.promote("build", "--name", "trial");
  expect(renamed.stdout).toMatch(
    /trial, in place of billing: later pushes.*\n.*build --name billing/,
  );
  expect((await user.promote("build")).stdout).toMatch(/^name +trial$/m);
  expect(await user.json("build", "--forget", "name")).toMatchObject({
    name: "billing",
    previousName: "trial",
  });
});
