import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Pod } from "@kubernetes/client-node";
import { podsOf } from "../../core/kube/pods.ts";
import { WatchCache } from "../../core/kube/watch-cache.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import { whyNotReady } from "../../core/sandbox/pod.ts";
import { hostForPods } from "../../scripts/host-for-pods.ts";
import type { ScriptedModel } from "../../scripts/scripted-model/index.ts";
import type { Input } from "../input.ts";
import { type Case, until } from "../measure.ts";
import type { Rig } from "../rig.ts";

const POOL = "elastic";
/** For the chart's `pools`. */
export const ELASTIC_POOLS = { [POOL]: { maxReplicas: 1, quietSeconds: 1 } };

/** The image is on the node for both sides. The Job has no configuration to fetch. */
export async function* elasticCases(
  rig: Rig,
  input: Input,
  model: ScriptedModel,
): AsyncGenerator<Case> {
  await rig.push(input, POOL, POOL);
  const configRef = await rig.kubectl("get", "pb", POOL, "-o", "jsonpath={.status.digest}");
  const imagePath = "jsonpath={.spec.template.spec.containers[0].image}";
  const image = await rig.kubectl("get", "deployment", `promote-pool-${POOL}`, "-o", imagePath);
  const harness = await openHarness(rig.api);
  const asleep = () =>
    until(async () => (await podsOf(rig.api, `promote.dev/pool=${POOL}`)).length === 0);

  async function untilFirstModelCall(): Promise<number> {
    let calledAt = Number.NaN;
    model.script = () => {
      calledAt = performance.now();
      return "Done.";
    };
    const sessionId = randomUUID();
    await anyPhase();
    const start = performance.now();
    await harness.submit({ sessionId, kind: "prompt", configRef, pool: POOL, prompt: "Go." });
    const { status, message } = await harness.wait(sessionId);
    if (status !== "responded") throw new Error(`The leaf ended as ${status}: ${message}`);
    await asleep();
    return calledAt - start;
  }

  try {
    await asleep();
    const name = "From zero pods to a leaf's first model call";
    // At most twice as long.
    const target = 0.5;
    for (const [baseline, end] of [
      ["a Job, until its pod is Ready", "ready"],
      ["a Job, until its command runs", "called"],
    ] as const) {
      const run = async () => (await startJob(rig, image))[end];
      yield { name, target, baseline: { name: baseline, run }, ours: untilFirstModelCall };
    }
  } finally {
    harness.close();
  }
}

/** A kubelet looks at its containers once a second, and a pod's end would put each run in step. */
function anyPhase(): Promise<void> {
  return sleep(Math.random() * 1000);
}

/** The milliseconds until a new Job's command calls this process, and until its pod is Ready. */
async function startJob(rig: Rig, image: string) {
  const host = hostForPods();
  // It never answers, so the pod goes on running.
  const server = createServer();
  await once(server.listen(0, host.listen), "listening");
  const url = `http://${host.name}:${(server.address() as AddressInfo).port}`;
  const name = `start-${randomUUID().slice(0, 8)}`;
  const spec = {
    restartPolicy: "Never",
    terminationGracePeriodSeconds: 0,
    containers: [{ name: "main", image, command: ["curl", "-s", url] }],
  };
  const template = { metadata: { labels: { bench: name } }, spec };
  const body = { apiVersion: "batch/v1", kind: "Job", metadata: { name }, spec: { template } };
  const isReady = Promise.withResolvers<void>();
  const stop = new AbortController();
  await new WatchCache<V1Pod>(rig.api, rig.api.path("v1", "pods"), {
    query: { labelSelector: `bench=${name}` },
    onChange: (_name, pod) => pod && !whyNotReady(pod) && isReady.resolve(),
  }).open(stop.signal);

  await anyPhase();
  const start = performance.now();
  const elapsed = () => performance.now() - start;
  try {
    const [called, ready] = await Promise.all([
      once(server, "request", { signal: AbortSignal.timeout(120_000) }).then(elapsed),
      isReady.promise.then(elapsed),
      rig.api.request(rig.api.path("batch/v1", "jobs"), { method: "POST", body }),
    ]);
    await rig.kubectl("delete", "job", name, "--cascade=foreground");
    return { called, ready };
  } finally {
    stop.abort();
    server.close().closeAllConnections();
  }
}
