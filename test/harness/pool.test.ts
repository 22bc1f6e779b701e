import { once } from "node:events";
import http from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { LeafRunner, Pods, SandboxPool } from "../../harness-lib/index.ts";
import { lossOf } from "../../harness-lib/pool/pod-loss.ts";
import { requirePool } from "../../harness-lib/pool/pods.ts";
import { breakablePath } from "../support/breakable-path.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { useRedis } from "../support/redis.ts";

const store = useRedis();
beforeEach(() => store.redis.flushall());
afterEach(() => vi.useRealTimers());

const condition = (type: string, status = "True", more = {}) => ({ type, status, ...more });

function podWith({ metadata = {}, status = {}, container = {} } = {}) {
  return {
    metadata: { name: "p", uid: "uid", labels: { pool: "default" }, ...metadata },
    spec: {
      nodeName: "node-2",
      containers: [{ name: "main", resources: { limits: { memory: "2Gi" } } }],
    },
    status: {
      phase: "Running",
      conditions: [condition("Ready"), condition("ContainersReady")],
      containerStatuses: [{ name: "main", containerID: "1", state: { running: {} }, ...container }],
      ...status,
    },
  };
}

/** A pool whose pods are what the test says, and answer every call with `exitCode`. */
function fakePool(exitCode = 0) {
  const pods = new Pods({ path: () => "" }, "pool", undefined, ["default"]);
  pods.watch.failingSince = undefined;
  pods.sweep = async () => {};
  pods.shell = () => ({ call: async () => ({ exitCode, output: Buffer.alloc(0) }) });
  const pool = new SandboxPool(pods, store);
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const state = { told: 0, outcome: undefined };
  const ask = (name = "default") =>
    pool.lease({ pool: name, signal: stop.signal, onNoPod: () => state.told++ }).then(
      (lease) => lease.release().then(() => Object.assign(state, { outcome: lease.ref.pod })),
      (error) => Object.assign(state, { outcome: error }),
    );
  return { pods, state, ask };
}

/** Moves the date on, more slowly than a waiting leaf looks at it. */
async function letMinutesPass(minutes: number) {
  vi.useFakeTimers({ toFake: ["Date"], shouldAdvanceTime: true });
  for (let passed = 0; passed < minutes; passed += 2) {
    vi.setSystemTime(Date.now() + 120_000);
    await sleep(300);
  }
}

test.each([
  ["no pod", undefined],
  ["only a pod that is going away", podWith({ metadata: { deletionTimestamp: "now" } })],
])("a leaf waits for a pool that has %s, and says so once", async (_, pod) => {
  const { pods, state, ask } = fakePool();
  if (pod) pods.watch.items.set("p", pod);
  const asked = ask();
  await letMinutesPass(6);
  expect(state).toEqual({ told: 1, outcome: undefined });
  pods.watch.items.set("new", podWith({ metadata: { name: "new", uid: "new" } }));
  expect(await asked).toEqual({ told: 1, outcome: "new" });
});

test("a leaf gives up on pods that can never run it, and on a pool that is no more", async () => {
  const [broken, removed] = [fakePool(1), fakePool()];
  broken.pods.watch.items.set("p", podWith());
  const asked = Promise.all([broken.ask(), removed.ask("removed")]);
  await letMinutesPass(6);
  expect((await asked).map(({ outcome }) => `${outcome.code} ${outcome.message}`)).toEqual([
    expect.stringMatching(/^no_sandbox .*p: it does not hold the bundle/),
    expect.stringMatching(/^no_sandbox .*the chart does not name it/),
  ]);
});

test("a mistyped pool is refused, and the real ones are named", () => {
  const { pods } = fakePool();
  requirePool(pods, { pool: "default" });
  expect(() => requirePool(pods, { pool: "defualt" })).toThrow(/"defualt".*are: default/);
});

const ended = (reason: string) => ({ terminated: { reason, exitCode: 137, containerID: "1" } });
const disrupted = (reason: string) => [condition("DisruptionTarget", "True", { reason })];
const silentNode = [condition("Ready", "False"), condition("ContainersReady")];
const terminating = { deletionTimestamp: "now" };

test.each([
  [undefined, {}],
  [
    undefined,
    { metadata: terminating, status: { conditions: disrupted("EvictionByEvictionAPI") } },
  ],
  [undefined, { status: { conditions: silentNode } }],
  [
    undefined,
    { container: { lastState: { terminated: { reason: "OOMKilled", containerID: "0" } } } },
  ],
  ["out_of_memory", { container: { state: ended("OOMKilled") } }],
  ["out_of_memory", { container: { containerID: "2", lastState: ended("OOMKilled") } }],
  ["out_of_memory", { container: { state: { waiting: {} }, lastState: ended("OOMKilled") } }],
  ["evicted", { status: { phase: "Failed", reason: "Evicted" } }],
  ["evicted", { status: { conditions: disrupted("PreemptionByScheduler") }, deleted: true }],
  ["node_gone", { status: { conditions: disrupted("DeletionByPodGC"), phase: "Failed" } }],
  ["node_gone", { status: { conditions: silentNode }, deleted: true }],
  ["node_gone", { status: { phase: "Failed", reason: "Terminated" } }],
  ["deleted", { deleted: true }],
  ["deleted", { metadata: terminating, container: { state: ended("Error") } }],
  ["crashed", { container: { containerID: "2", lastState: ended("Error") } }],
])("the cause of a pod's loss is %s in state %#", (cause, state) => {
  expect(lossOf(podWith(state), { name: "main", id: "1" }, state.deleted)?.lossCause).toBe(cause);
});

test.each([
  ["promotedbundles", /promotedbundles/],
  ["pods", /pods/],
  ["pods, for a watch only", /pods.*watch=true/],
])("LeafRunner.open rejects if it is forbidden %s", async (what, forbidden) => {
  const toRedis = await breakablePath({ path: store.socket });
  const pusher = { username: "", secret: "", key: "" };
  const redis = { keyPrefix: "test", host: "127.0.0.1", port: toRedis.port, pusher };
  const installation = {
    version: "0",
    formatVersions: [1],
    poolLabel: "pool",
    redis: { ...redis, tunnel: { pod: "", port: 0 } },
  };
  const server = http.createServer(({ url }, response) => {
    if (forbidden.test(url)) return response.writeHead(403).end(`{"message": "No ${what}."}`);
    if (url.includes("watch=true")) return response.flushHeaders();
    const data = { "installation.json": JSON.stringify(installation) };
    response.end(JSON.stringify({ data, items: [], metadata: { resourceVersion: "1" } }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close().closeAllConnections();
    toRedis.close();
  });
  const cluster = { server: `http://127.0.0.1:${server.address().port}` };
  const config = {
    "current-context": "c",
    clusters: [{ name: "c", cluster: { ...cluster, "insecure-skip-tls-verify": true } }],
    contexts: [{ name: "c", context: { cluster: "c", user: "c" } }],
    users: [{ name: "c", user: { token: "made-up" } }],
  };
  const kubeconfig = join(writeTree(tempDir(), { config: JSON.stringify(config) }), "config");

  await expect(LeafRunner.open({ kubeconfig, model: { default: "any" } })).rejects.toMatchObject({
    code: "forbidden",
    message: expect.stringContaining(`No ${what}.`),
  });
});
