import { spawn } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { shortDigest } from "../../core/digest.ts";
import { MERGE_PATCH } from "../../core/kube/api.ts";
import { bundlesPath } from "../../core/resource/names.ts";
import { conditionOf } from "../../core/resource/schema.ts";
import { caseFile, contains } from "../support/eval-cases.ts";
import { ROOT } from "../support/files.ts";
import { useHarness } from "../support/harness.ts";
import { skill } from "../support/laptop.ts";

const release = useHarness("gate", {
  operator: { replicas: 1, leaseSeconds: 8 },
  // No drain is quicker than the kill.
  harness: { leaseSeconds: 8, drainSeconds: 60 },
  sandbox: { replicas: 2, env: [{ name: "API_TOKEN", value: "made-up-pool-token" }] },
});
const SKILL = ".claude/skills/policy/SKILL.md";
const policy = (text: string) => ({ [SKILL]: skill(`POLICY ${text}`) });
let user: ReturnType<typeof release.laptop>;
/** The model does not answer the case `slow` until this resolves. */
let hold: Promise<void> | undefined;

beforeAll(() => {
  // The model answers with what the skill's description says, so the skill decides the cases.
  release.model.script = async ({ prompt, system }) => {
    if (prompt.includes("Case slow")) await hold;
    return /POLICY ([\w ]+)/.exec(system)?.[1] ?? "No policy.";
  };
  user = release.laptop({
    ...policy("refund v1"),
    ".claude/evals/quick/case.yaml": caseFile("quick", "Case quick", [contains("refund")]),
    ".claude/evals/slow/case.yaml": caseFile("slow", "Case slow", [contains("v\\d")]),
  });
});

const wanted = () => JSON.parse(user.lockfileText()).digest;
const calls = (text: string) =>
  release.model.requests.filter(({ prompt }) => prompt.includes(text));
const checks = async () => (await release.bundle("billing")).status.checks;
const column = () => release.kubectl("get", "promotedbundles", "billing", "--no-headers");
const events = (reason: string) =>
  release.kubectl("get", "events", `--field-selector=reason=${reason}`, "--no-headers");

async function answerOf(bundle: string) {
  const { code, stdout, stderr } = await user.promote("run", "--bundle", bundle, "--prompt", "Hi.");
  expect(code, stderr).toBe(0);
  return stdout.trim();
}

function holdSlowCase() {
  const { promise, resolve } = Promise.withResolvers<void>();
  hold = promise;
  release.model.requests.length = 0;
  onTestFinished(() => resolve());
  return resolve;
}

async function untilOnlySlowIsLeft() {
  await expect.poll(() => calls("Case slow").length).toBe(1);
  await expect.poll(async () => (await checks()).evals.cases).toMatchObject([{ name: "quick" }]);
}

test("a skill that fails a case never becomes current", async () => {
  const first = await user.promote("push");
  expect(first.code, first.stderr).toBe(0);
  expect(first.stdout).toContain("passed 2 cases, score 1.00");
  const good = wanted();

  user.write(policy("deny v2"));
  const { code, stderr } = await user.promote("push");
  expect(code).toBe(1);
  expect(stderr).toMatch(/^pass {2}1\.00 {2}slow$/m);
  expect(stderr).toMatch(/quick: g0: .*refund[\s\S]*still serves \w{12}\. \[EvalsFailed\]/);
  const [, logs] = /promote (leaves logs \S+)/.exec(stderr);
  expect((await user.promote(...logs.split(" "))).stdout).toContain("deny v2");

  expect(await column()).toMatch(
    RegExp(`False .* ${shortDigest(good)} .* failed its evals: .* quick`),
  );
  expect(await answerOf("billing")).toBe("refund v1");
  await expect(release.leaf({ configRef: wanted(), prompt: "Hi." })).rejects.toMatchObject({
    code: "config_not_ready",
  });
  expect((await user.promote("run", "--prompt", "Hi.")).stderr).toContain("[bundle_differs]");
  expect((await user.promote("status", "billing")).stdout).toMatch(/FAIL +0\.00 +quick/);
  await expect.poll(() => events("EvalsFailed")).toContain("quick");
});

test("--skip-checks is on record and holds once, and a rollback runs no case", async () => {
  release.model.requests.length = 0;
  await user.json("accept", "--skip-checks");
  await user.json("rollback");
  expect(release.model.requests).toEqual([]);
  expect((await user.json("history")).revisions).toMatchObject([
    { state: "current", checks: { evals: { cases: 2, score: 1 } } },
    { digest: wanted(), checks: { skipped: true } },
  ]);
  await expect.poll(() => events("ChecksSkipped")).toContain(shortDigest(wanted()));
  expect((await user.promote("push")).stderr).toContain("[EvalsFailed]");
});

test("a revision that lacks a program, or whose server dies, never becomes current", async () => {
  const { digest } = await release.state("billing");
  release.model.requests.length = 0;
  user.write(policy("refund v2"));
  // As from git, so that push's own look at the pool does not stop it first.
  await user.json("push", "--no-apply", "--require-binary", "no-such-tool");
  await user.json("manifest").then((manifest) =>
    release.api.request(bundlesPath(release.api, "billing"), {
      method: "PATCH",
      contentType: MERGE_PATCH,
      body: { spec: manifest.spec },
    }),
  );
  await expect.poll(column).toMatch(/False .* does not start\. .* lacks no-such-tool/);
  expect(await release.state("billing")).toMatchObject({ reason: "StartFailed", digest });

  const tickets = { command: "sh", args: ["-c", "exit 3"] };
  user.write({
    ".mcp.json": JSON.stringify({ mcpServers: { tickets } }),
    ".claude/settings.json": JSON.stringify({ enableAllProjectMcpServers: true }),
  });
  const { code, stderr } = await user.promote("push", "--forget", "require-binary");
  for (const file of [".mcp.json", ".claude/settings.json"]) rmSync(user.path(file));
  expect([code, stderr]).toEqual([1, expect.stringMatching(/tickets[\s\S]*\[StartFailed\]/)]);
  expect(await column()).toMatch(/False .* does not start\. .*tickets/);
  expect(release.model.requests).toEqual([]);
  expect(await answerOf("billing")).toBe("refund v1");
});

test("--watch pushes candidates, which run by their digest until one is accepted", async () => {
  release.model.requests.length = 0;
  user.write(policy("refund v3"));
  const args = [join(ROOT, "bin/promote.js"), "push", "--watch", "--json"];
  const watch = spawn(process.execPath, args, { cwd: user.project, env: user.env });
  onTestFinished(() => void watch.kill());
  const { value } = await createInterface({ input: watch.stdout })[Symbol.asyncIterator]().next();
  watch.kill();
  expect(JSON.parse(value)).toMatchObject({ candidate: true, ready: false });
  expect(release.model.requests).toEqual([]);

  const candidate = shortDigest(wanted());
  expect(await Promise.all(["billing", candidate].map(answerOf))).toEqual([
    "refund v1",
    "refund v3",
  ]);
  expect((await user.json("diff", "billing", candidate)).changes).toEqual([
    { change: "changed", kind: "skill", name: "policy" },
    { change: "changed", kind: "file", name: "skills/policy/SKILL.md" },
  ]);
  expect(await user.json("accept")).toMatchObject({ checks: { reason: "Passed" } });
  expect(await release.state("billing")).toMatchObject({ ready: true, digest: wanted() });
});

test("a newer push cancels the checks of the one that it replaces", async () => {
  holdSlowCase();
  user.write(policy("refund v4"));
  const replaced = user.promote("push");
  await untilOnlySlowIsLeft();
  const configRef = wanted();
  expect(await answerOf("billing")).toBe("refund v3");

  hold = undefined;
  user.write(policy("refund v5"));
  await user.json("push");
  expect((await replaced).stderr).toContain("[superseded]");
  const endings = async () =>
    (await release.client.list({ configRef })).map(({ status }) => status);
  await expect.poll(async () => (await endings()).sort()).toEqual(["aborted", "responded"]);
});

test("killing the operator and the harness runs no finished case again", async () => {
  const kill = (component: string) =>
    release.kubectl(
      "delete",
      "pod",
      `-lapp.kubernetes.io/component=${component}`,
      "--grace-period=1",
    );
  const answerSlowCase = holdSlowCase();
  user.write(policy("refund v6"));
  await user.json("push", "--no-wait");
  await untilOnlySlowIsLeft();

  const holder = () =>
    release.kubectl("get", "lease", "promote-operator", "-o=jsonpath={.spec.holderIdentity}");
  const leader = await holder();
  await kill("operator");
  await expect.poll(async () => ![leader, ""].includes(await holder())).toBe(true);
  await kill("harness");
  await expect.poll(() => calls("Case slow").length).toBeGreaterThan(1);
  answerSlowCase();

  await expect
    .poll(() => release.state("billing"))
    .toMatchObject({ ready: true, digest: wanted() });
  expect(calls("Case quick")).toHaveLength(1);
});

test("prose skips the start check, and a change to the pool repeats it", async () => {
  const env = { API_TOKEN: "made-up-laptop-token" };
  const other = release.laptop({
    ...policy("one"),
    ".claude/settings.json": JSON.stringify({ env }),
  });
  await other.json("push", "--name", "desk");
  other.write(policy("two"));
  const { digest, checks } = await other.json("push");
  expect(checks).toMatchObject({ reason: "Passed" });
  expect(await release.client.list({ bundle: "desk" })).toHaveLength(1);

  await release.kubectl("set", "env", "deployment/promote-pool-default", "API_TOKEN-");
  await expect
    .poll(async () => conditionOf((await release.bundle("desk")).status, "Checked"))
    .toMatchObject({ status: "False", message: expect.stringContaining("API_TOKEN") });
  await expect.poll(() => events("StartFailed")).toContain("API_TOKEN");
  expect(await release.state("desk")).toMatchObject({ digest });
});
