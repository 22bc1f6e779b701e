import assert from "node:assert/strict";
import { parseArgs } from "node:util";
import type { V1Pod } from "@kubernetes/client-node";
import { WatchCache } from "../core/kube/watch-cache.ts";
import { openHarness } from "../core/leaf/open-harness.ts";
import { bundlesPath } from "../core/resource/names.ts";
import { conditionOf, type PromotedBundle } from "../core/resource/schema.ts";
import { whyNotReady } from "../core/sandbox/pod.ts";
import { hostForPods } from "../scripts/host-for-pods.ts";
import { startScriptedModel } from "../scripts/scripted-model/index.ts";
import { Input } from "./input.ts";
import { until } from "./measure.ts";
import { Rig } from "./rig.ts";

// Sends a burst of leaves to a pool without pods, and fails unless the pool grows to its maximum and
// shrinks to nothing, each leaf runs once, no pod is removed under a leaf, and Ready stays true.
const { values } = parseArgs({
  options: {
    leaves: { type: "string", default: "300" },
    pods: { type: "string", default: "30" },
    seconds: { type: "string", default: "3" },
  },
});
const maxReplicas = Number(values.pods);
const rig = new Rig();
const host = hostForPods();
const stop = new AbortController();
const tools = [{ name: "bash", input: { command: `sleep ${values.seconds}` } }];
const model = await startScriptedModel(({ turn }) => (turn === 0 ? { tools } : "Done."), {
  host: host.listen,
});

/** Follows the pool's pods and the bundle, and notes what must be judged afterwards. */
async function observe() {
  const seen = {
    mostReady: 0,
    mostReadyAt: 0,
    nodes: new Set<string | undefined>(),
    readiness: new Set<string | undefined>(),
    /** By pod. */
    removedAt: new Map<string, number>(),
  };
  const pods: WatchCache<V1Pod> = new WatchCache(rig.api, rig.api.path("v1", "pods"), {
    query: { labelSelector: "promote.dev/pool=default" },
    onChange(name, pod) {
      const ready = [...pods.items.values()].filter((each) => !whyNotReady(each)).length;
      if (ready > seen.mostReady)
        Object.assign(seen, { mostReady: ready, mostReadyAt: Date.now() });
      if (pod?.spec?.nodeName) seen.nodes.add(pod.spec.nodeName);
      const isRemoved = !pod || pod.metadata?.deletionTimestamp;
      if (isRemoved && !seen.removedAt.has(name)) seen.removedAt.set(name, Date.now());
    },
  });
  await pods.open(stop.signal);
  await until(async () => pods.items.size === 0);
  await new WatchCache<PromotedBundle>(rig.api, bundlesPath(rig.api), {
    onChange: (_name, bundle) => seen.readiness.add(conditionOf(bundle?.status, "Ready")?.status),
  }).open(stop.signal);
  seen.removedAt.clear();
  return { seen, pods: pods.items };
}

try {
  await rig.install({
    networkPolicies: false,
    sandbox: { maxReplicas, quietSeconds: 2 },
    model: { baseUrl: model.url.replace(host.listen, host.name), existingSecret: "model" },
  });
  await rig.push(Input.generate(1, 1_000_000, `${rig.dir}/input`), "burst");
  const configRef = await rig.kubectl("get", "pb", "burst", "-o", "jsonpath={.status.digest}");
  const { seen, pods } = await observe();
  const harness = await openHarness(rig.api);
  stop.signal.addEventListener("abort", () => harness.close());

  const start = Date.now();
  const secondsTo = (time: number) => `${((time - start) / 1000).toFixed(1)} s`;
  const results = await Promise.all(
    Array.from({ length: Number(values.leaves) }, async (_, index) => {
      const sessionId = `leaf-${index}`;
      await harness.submit({ sessionId, kind: "prompt", configRef, prompt: "Go." });
      return harness.wait(sessionId);
    }),
  );
  console.log(`${seen.mostReady} pods on ${seen.nodes.size} nodes: ${secondsTo(seen.mostReadyAt)}`);
  console.log(`${results.length} leaves ended: ${secondsTo(Date.now())}`);
  await until(async () => pods.size === 0);
  console.log(`No pod left: ${secondsTo(Date.now())}`);

  const lost = results.filter(({ status }) => status !== "responded");
  const drained = results.filter(
    ({ pod = "", endedAt = "" }) => (seen.removedAt.get(pod) ?? 0) < Date.parse(endedAt),
  );
  assert.deepEqual(lost, [], "Leaves were lost.");
  assert.equal(model.requests.length, 2 * results.length, "A leaf did not run exactly once.");
  assert.deepEqual(drained, [], "Pods were removed under these leaves.");
  assert.equal(seen.mostReady, maxReplicas, "The pool did not reach its maximum.");
  assert.equal(seen.removedAt.size, maxReplicas, "Pods were replaced during the burst.");
  assert.deepEqual([...seen.readiness], ["True"], "Ready did not stay true.");
  console.log("Each leaf ran once, no pod was removed under one, and Ready stayed true.");
} finally {
  stop.abort();
  await Promise.all([model.close(), rig.remove()]);
}
