import { once } from "node:events";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { execInPod } from "../../core/kube/pod-stream.ts";
import { Pods, SandboxPool } from "../../harness-lib/index.ts";
import { Workspace } from "../../harness-lib/workspace/workspace.ts";
import { apiBehindPath } from "../support/cluster.ts";
import { useHarness } from "../support/harness.ts";
import { output } from "../support/run.ts";
import { bash, obey, orders, outputsOf } from "../support/scripts.ts";

const release = useHarness("routine", {
  harness: { drainSeconds: 86_400 },
  sandbox: { replicas: 3 },
});
beforeAll(() => {
  release.model.script = obey;
});

const WAIT_FOR_GO = "echo x >>/tmp/count; until [ -e /tmp/go ]; do sleep 0.1; done; cat /tmp/count";

const scale = (replicas: number) =>
  release.kubectl("scale", "deployment", "promote-pool-default", `--replicas=${replicas}`);
const podNamed = (name: string) => release.api.request(release.api.path("v1", "pods", name));

/** Those that are terminating too. */
async function allPods() {
  const names = await release.kubectl("get", "pods", "-l", "promote.dev/pool", "-o", "name");
  return names.match(/(?<=pod\/).+/g) ?? [];
}

/** Starts a leaf, whose command runs until `finish`. */
async function startLeaf() {
  const sessionId = crypto.randomUUID();
  await release.client.submit({ sessionId, kind: "prompt", prompt: orders(bash(WAIT_FOR_GO)) });
  await expect.poll(() => release.client.status(sessionId)).toMatchObject({ status: "running" });
  const { pod } = await release.client.status(sessionId);
  await expect.poll(() => release.sh(pod, "ls /tmp")).toBe("count");
  const result = release.client.wait(sessionId);
  const finish = () => release.sh(pod, "touch /tmp/go").then(() => result);
  return { pod, result, finish };
}

test("a call outlives a reset connection, and one that starts while the API server is away", async () => {
  const { api, path } = await apiBehindPath(release.name);
  const pods = new Pods(api, "promote.dev/pool");
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  await pods.watch.open(stop.signal);
  const pool = new SandboxPool(pods, await release.store());
  const lease = await pool.lease({ pool: "default", signal: stop.signal });
  const workspace = new Workspace(lease, { stop: new AbortController() });
  await workspace.create([]);

  const reset = workspace.run(WAIT_FOR_GO);
  await expect.poll(() => release.sh(lease.ref.pod, "ls /tmp")).toBe("count");
  path.reset();
  await release.sh(lease.ref.pod, "touch /tmp/go");
  expect(await reset).toEqual({ exitCode: 0, output: "x\n" });

  path.cut();
  setTimeout(path.mend, 4000);
  expect(await workspace.run(WAIT_FOR_GO)).toEqual({ exitCode: 0, output: "x\nx\n" });
  await lease.release();
  expect(await release.sh(lease.ref.pod, "ls /tmp /workspace/leaves")).not.toMatch(/count|\w{16}/);
});

test("an exec that goes silent is dropped, and a quiet one is not", async () => {
  const { api, path } = await apiBehindPath(release.name);
  const [pod] = await release.pods();
  const exec = await execInPod(api, { pod, container: "sandbox" }, ["sh"], { silenceMs: 1000 });
  let replies = 0;
  path.passes = (_, kind) => kind === "request" || ++replies <= 3;
  const [error] = await once(exec, "error");
  expect([error.message, replies > 3]).toEqual(["the connection went silent", true]);
});

test("a scale-down takes the idle pods, and a busy one only when its leaf has ended", async () => {
  const { pod, finish } = await startLeaf();
  await expect
    .poll(async () => (await podNamed(pod)).metadata.annotations)
    .toHaveProperty(["controller.kubernetes.io/pod-deletion-cost"]);
  await scale(1);
  await expect.poll(allPods).toEqual([pod]);
  expect(await release.pods()).toEqual([pod]);

  await scale(0);
  await expect.poll(() => release.pods()).toEqual([]);
  // The cache container ends at SIGTERM, which shows that the sandbox has had its own.
  await expect.poll(() => release.sh(pod, "echo runs", "cache").catch(() => "ended")).toBe("ended");
  expect(outputsOf(await finish())).toEqual(["x\n"]);
  await expect.poll(allPods).toEqual([]);
});

test("a leaf waits for a pool that has no pod, and a mistyped pool is refused", async () => {
  await expect(release.leaf({ prompt: "Go.", pool: "defualt" })).rejects.toMatchObject({
    code: "no_sandbox",
  });
  await release.client.submit({ sessionId: "waits", kind: "prompt", prompt: "Go." });
  await expect
    .poll(() => Array.fromAsync(release.client.events("waits", { follow: false })))
    .toMatchObject([{ message: expect.stringContaining("has no ready pod") }]);
  await scale(1);
  expect(await release.client.wait("waits")).toMatchObject({ status: "responded" });
});

test("a leaf finishes though its pod and the only harness are evicted, and the next goes elsewhere", async () => {
  const { pod, finish } = await startLeaf();
  for (const name of [pod, "promote-harness-0"]) {
    const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name } };
    await release.api.request(release.api.path("v1", "pods", name, "eviction"), {
      method: "POST",
      body,
    });
  }
  await expect.poll(() => release.pods()).toHaveLength(1);
  const next = release.leaf({ prompt: "Go." });
  const { leaves } = await release.laptop().json("leaves", "list", "--status", "running");
  expect(leaves).toMatchObject([{ pod }]);

  expect(outputsOf(await finish())).toEqual(["x\n"]);
  expect(await next).toMatchObject({ status: "responded", pod: (await release.pods())[0] });
  await expect.poll(allPods).not.toContain(pod);
});

test("a leaf whose pod is not given the time says so", async () => {
  const { pod, result } = await startLeaf();
  await release.kubectl("delete", "pod", pod, "--grace-period=1", "--wait=false");
  expect(await result).toMatchObject({
    reason: "sandbox_lost",
    cause: "deleted",
    message: expect.stringContaining(pod),
  });
});

test("a leaf whose container is killed at its memory limit says so", async () => {
  // With cgroup v1 the kernel kills only the largest process, so process 1 has to be that.
  const command = ["sh", "-c", "until [ -e /tmp/go ]; do sleep 0.1; done; exec tail /dev/zero"];
  const resources = { limits: { memory: "32Mi" } };
  await release.addPods("small", { small: { container: { command, resources } } });
  const prompt = orders(bash("touch /tmp/go; sleep 100"));
  expect(await release.leaf({ pool: "small", prompt })).toMatchObject({
    reason: "sandbox_lost",
    cause: "out_of_memory",
    message: "The pod small ran out of memory: its limit is 32Mi.",
  });
  await release.kubectl("delete", "pod", "small");
});

test("an uninstall waits neither for idle pods nor for the leaf of a harness that is dead", async () => {
  await expect.poll(() => release.pods()).toHaveLength(1);
  const [pod] = await release.pods();
  const left = "/workspace/leaves/0123456789abcdef/run";
  await release.sh(pod, `mkdir -p ${left} && touch -d '4 minutes ago' ${left}`);
  await output("helm", ["uninstall", "promote", "-n", release.name]);
  await expect.poll(() => release.kubectl("get", "pods", "-o", "name")).toBe("");
});
