import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { CACHE_ROOT } from "../../core/sandbox/paths.ts";
import { useHarness } from "../support/harness.ts";
import { skill } from "../support/laptop.ts";
import { bash } from "../support/scripts.ts";

// A fiftieth of the chart's Redis, and a hundredth of its cache. `npm run bench:budgets` has the full sizes.
const release = useHarness("budgets", {
  redis: { maxmemory: "40mb" },
  sandbox: { replicas: 2, cacheSize: "20Mi" },
});
const SKILL = ".claude/skills/a/SKILL.md";

const laptopWith = (bytes: number) =>
  release.laptop({ [SKILL]: skill("Large"), ".claude/skills/a/data.bin": randomBytes(bytes) });

async function failedChecks() {
  const { checks } = JSON.parse((await release.laptop().promote("doctor", "--json")).stdout);
  return checks.filter(({ ok }) => !ok).map(({ check }) => check);
}

test("edits beside a large file outgrow neither Redis nor a pod", async () => {
  const user = laptopWith(3_000_000);
  for (let edit = 0; edit < 9; edit++) {
    user.write({ [SKILL]: skill(`Edit ${edit}`) });
    expect((await user.json("push")).pods).toMatchObject({ summary: "2/2" });
  }
  const [pod] = await release.pods();
  const kiB = Number.parseInt(await release.sh(pod, `du -sk ${CACHE_ROOT}`, "cache"), 10);
  expect(kiB).toBeLessThan(3500);
  expect(await failedChecks()).toEqual([]);
});

test("a bundle that a cache has no room for is named in status, and no pod gets it", async () => {
  const user = release.laptop({
    [SKILL]: skill("Compresses well"),
    ".claude/skills/a/data.bin": Buffer.alloc(19_000_000),
  });
  const { code, stderr } = await user.promote("push", "--name", "vast");
  expect([code, stderr]).toEqual([1, expect.stringContaining("The cache would have to hold 22.")]);
  expect((await user.promote("status", "vast")).stdout).toContain("2 pods have no room for");
  expect(await failedChecks()).toEqual(["caches"]);
  const metrics = `fetch("http://127.0.0.1:8080/metrics").then((r) => r.text()).then(console.log)`;
  expect(
    await release.kubectl("exec", "deploy/promote-operator", "--", "node", "-e", metrics),
  ).toMatch(/promote_bundle_cache_full\{bundle="vast"\} 1\n.*fill_ratio\{pool="default"\} 0\.1/s);
  await release.kubectl("delete", "pb", "vast");
});

test("with Redis full of blobs, running leaves finish, and new ones and a cancel work", async () => {
  const { digest: configRef } = (await release.bundle("billing")).status;
  const filled = Promise.withResolvers();
  release.model.script = async ({ turn }) => {
    if (turn === 0) return { tools: [bash("echo working")] };
    await filled.promise;
    return "Done.";
  };
  for (const sessionId of ["finishes", "cancelled"]) {
    await release.client.submit({ sessionId, kind: "prompt", configRef, prompt: "Go." });
  }
  await expect.poll(() => release.client.list({ status: "running" })).toHaveLength(2);

  const fill = (bytes) => laptopWith(bytes).promote("push", "--no-apply");
  const pushes = await Promise.all([4e6, 4e6, 4e6].map(fill));
  expect(pushes.map(({ code }) => code).toSorted()).toEqual([0, 0, 1]);
  expect(pushes.find(({ code }) => code).stderr).toMatch(/12\.0 MB: billing, in 4 revisions/);
  expect(await failedChecks()).toEqual(["bundles"]);

  await release.client.cancel("cancelled");
  expect(await release.client.wait("cancelled")).toMatchObject({ reason: "cancelled" });
  filled.resolve();
  expect(await release.client.wait("finishes")).toMatchObject({ status: "responded" });
  expect(await release.leaf({ configRef, prompt: "Go." })).toMatchObject({ status: "responded" });
});
