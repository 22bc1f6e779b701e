import { beforeAll, expect, onTestFinished, test } from "vitest";
import { WatchCache } from "../../core/kube/watch-cache.ts";
import { bundlesPath } from "../../core/resource/names.ts";
import { conditionOf } from "../../core/resource/schema.ts";
import { CHART, valuesArgs } from "../support/cluster.ts";
import { useHarness } from "../support/harness.ts";
import { output } from "../support/run.ts";

const release = useHarness("elastic", { sandbox: { maxReplicas: 3, quietSeconds: 2 } });
const deployment = () =>
  release.api.request(release.api.path("apps/v1", "deployments", "promote-pool-default"));
const replicas = async () => (await deployment()).spec.replicas;

async function expectAsleep() {
  await expect.poll(replicas).toBe(0);
  await expect.poll(() => release.pods()).toEqual([]);
}

let laptop: ReturnType<typeof release.laptop>;
beforeAll(() => {
  laptop = release.laptop({ ".claude/commands/greet.md": "Say hello." });
});

test("a push wakes a pool, which doctor calls healthy without pods", async () => {
  await expectAsleep();
  expect((await laptop.promote("doctor")).stdout).toContain("no pod is needed now");
  const pushed = await laptop.promote("push", "--name", "app", "--verify");
  expect(pushed, pushed.stderr).toMatchObject({ code: 0 });
});

test("a pool goes from zero to its maximum and back, by idle pods alone, and stays Ready", async () => {
  await expectAsleep();
  await expect.poll(() => release.state("app")).toMatchObject({ ready: true, warm: "0/0" });
  const readiness = new Set();
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  await new WatchCache(release.api, bundlesPath(release.api), {
    onChange: (_name, bundle) => readiness.add(conditionOf(bundle?.status, "Ready")?.status),
  }).open(stop.signal);

  // Each leaf holds its pod until the model answers.
  const answers = new Map<string, () => void>();
  let isHolding = true;
  release.model.script = async ({ prompt }) => {
    const [name] = prompt.match(/leaf-number-\d/);
    if (isHolding) await new Promise<void>((answer) => answers.set(name, answer));
    return "Done.";
  };
  const { digest: configRef } = await release.state("app");
  const names = [1, 2, 3, 4, 5].map((number) => `leaf-number-${number}`);
  for (const name of names) {
    await release.client.submit({ sessionId: name, kind: "prompt", configRef, prompt: name });
  }
  await expect.poll(() => answers.size).toBe(3);
  expect(await replicas()).toBe(3);

  const [held, ...others] = answers.keys();
  const { pod } = await release.client.status(held);
  await expect(release.sh(pod, "ls /workspace/.sh-config")).rejects.toThrow("Permission denied");
  isHolding = false;
  for (const name of others) answers.get(name)();
  await expect.poll(() => release.pods()).toEqual([pod]);
  answers.get(held)();
  const results = await Promise.all(names.map((name) => release.client.wait(name)));
  expect(results.map(({ status }) => status)).toEqual(names.map(() => "responded"));

  await expectAsleep();
  await expect.poll(() => release.state("app")).toMatchObject({ reason: "PoolAsleep" });
  expect(conditionOf((await release.bundle("app")).status, "Isolated").status).toBe("True");
  expect([...readiness]).toEqual(["True"]);
});

test("Helm leaves the scale alone, and can make the pool fixed without a conflict", async () => {
  const upgrade = (...args: string[]) =>
    output("helm", ["upgrade", "promote", CHART, "-n", release.name, "--reuse-values", ...args]);
  const owners = async () => (await deployment()).metadata.managedFields.map((e) => e.manager);
  await upgrade("--set=sandbox.minReplicas=2");
  await expect.poll(replicas).toBe(2);
  await expect.poll(owners).not.toContain("promote-operator");

  const { generation } = (await deployment()).metadata;
  await upgrade();
  expect((await deployment()).metadata.generation).toBe(generation);

  await upgrade(...valuesArgs({ pools: { default: { replicas: 1 } } }).slice(-2));
  expect(await replicas()).toBe(1);
});
