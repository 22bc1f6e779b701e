import { expect, test, vi } from "vitest";
import { compareRevisions, compareWithBuild } from "../../cli/cluster/compare.ts";
import { partKey } from "../../core/store/keys.ts";
import { uploadBundle } from "../../core/store/upload.ts";
import { untidyLaptop } from "../support/build.ts";
import { skill } from "../support/laptop.ts";
import { useRedis } from "../support/redis.ts";

const store = useRedis();
vi.mock("../../cli/cluster/open-stored.ts", () => ({
  openStored: async (digests: string[]) => ({ store, digests, [Symbol.dispose]() {} }),
}));

test("each file that differs is named, and a part that is the same is not read", async () => {
  const user = untidyLaptop({
    ".claude/skills/same/SKILL.md": skill("Same"),
    ".claude/skills/a/SKILL.md": skill("A"),
    ".claude/skills/a/edited.md": "One",
    ".claude/settings.json": { env: { KEPT: "1" } },
  });
  const before = user.build();
  user.write({
    ".claude/skills/a/edited.md": "Two",
    ".claude/skills/a/added.md": "",
    ".claude/settings.json": JSON.stringify({ env: { KEPT: "1", NEW: "1" } }),
  });
  const after = user.build();
  for (const { bundle } of [before, after]) await uploadBundle(store, bundle);
  const same = before.bundle.parts.find(({ name }) => name === "skills/same");
  await store.redis.del(partKey(store, same.hash));

  const [from, to] = [before.bundle.digest, after.bundle.digest];
  const compared = await compareWithBuild(from, after, {});
  expect(compared.changes.map((row) => Object.values(row).join(" "))).toEqual([
    "changed skill a",
    "added setting env/NEW",
    "changed file prompt/env.json",
    "added file skills/a/added.md",
    "changed file skills/a/edited.md",
  ]);
  expect(await compareRevisions(from, to, {})).toEqual({ from, to, changes: compared.changes });
});
