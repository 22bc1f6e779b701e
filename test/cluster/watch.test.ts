import { spawn } from "node:child_process";
import { renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { useRelease } from "../support/cluster.ts";
import { ROOT } from "../support/files.ts";
import { skill } from "../support/laptop.ts";

const ns = useRelease("watch", { sandbox: { replicas: 1 } });

test("push --watch follows every kind of save, outlasts bad edits and a lost Redis, and sends no secret", async () => {
  const SKILL = ".claude/skills/a/SKILL.md";
  const user = ns.laptop({ [SKILL]: skill("First") });
  const args = [join(ROOT, "bin/promote.js"), "push", "--watch", "--json", "--entry", "a"];
  const child = spawn(process.execPath, args, {
    cwd: user.project,
    env: user.env,
    stdio: ["ignore", "pipe", "ignore"],
  });
  onTestFinished(() => void child.kill());
  const lines = [];
  createInterface({ input: child.stdout }).on("line", (line) => lines.push(JSON.parse(line)));
  const latest = () => lines.at(-1);

  async function expectPushed() {
    // A diff says what this machine would push now.
    await expect
      .poll(
        async () =>
          latest()?.ready && (await user.promote("diff", "--cluster", "--exit-code")).code,
      )
      .toBe(0);
    await expect
      .poll(() => ns.state("billing"))
      .toMatchObject({ ready: true, digest: latest().digest });
  }

  await expectPushed();
  for (const save of [
    () => user.write({ [SKILL]: skill("Later") }),
    () =>
      user.write({ draft: skill("Saved by renaming") }) &&
      renameSync(user.path("draft"), user.path(SKILL)),
    () => user.write({ "~/.claude/skills/new/SKILL.md": skill("In a scope that did not exist") }),
    () => user.write({ "~/.claude/skills/new/deep/er/notes.md": "In a new folder" }),
    () => user.write({ ".claude/promote.deny": "notes.md" }),
    () => user.write({ "CLAUDE.md": "@docs/rules.md" }),
    () => user.write({ "docs/rules.md": "An import that was missing" }),
  ]) {
    const before = latest().digest;
    save();
    await expect.poll(() => latest().digest).not.toBe(before);
    await expectPushed();
  }

  const { redis } = await ns.store();
  const stored = async () => (await redis.keys("*:part:*")).length;
  const keys = await stored();
  user.write({ [SKILL]: skill("Leaky", `ghp_${"k3Jx9QmZ7".repeat(4)}`) });
  await expect.poll(() => latest().error?.code).toBe("secret_found");
  expect(await stored()).toBe(keys);
  rmSync(user.path(".claude/skills"), { recursive: true });
  await expect.poll(() => latest().error?.code).toBe("unknown_entry");

  await ns.kubectl("delete", "pod", "promote-redis-0");
  user.write({ [SKILL]: skill("Mended") });
  await expectPushed();
});

test("doctor passes what works, and gives the cause and remedy for what does not", async () => {
  await expect
    .poll(() => ns.kubectl("get", "pod", "promote-redis-0", "-o", "jsonpath={..ready}"))
    .toBe("true");
  const { code, stdout } = await ns.laptop().promote("doctor", "--pool", "absent", "--json");
  const { checks } = JSON.parse(stdout);
  const named = (ok: boolean) =>
    checks.filter((check) => check.ok === ok).map(({ check }) => check);
  expect(named(true)).toEqual([
    "context",
    "crd",
    "chart",
    "permissions",
    "redis",
    "bundles",
    "results",
    "history",
    "caches",
    "operator",
    "versions",
  ]);
  expect([code, named(false)]).toEqual([1, ["pool", "harness"]]);
  expect(checks.filter(({ ok, hint }) => !ok && !hint)).toEqual([]);
  expect((await ns.laptop().promote("doctor", "-n", "default")).stdout).toMatch(
    /FAILED +chart +promote is not installed/,
  );
});
