import { randomUUID } from "node:crypto";
import { join } from "node:path";
import pMap from "p-map";
import type { HarnessClient } from "../core/leaf/client.ts";
import { openHarness } from "../core/leaf/open-harness.ts";
import { Leases } from "../harness-lib/pool/leases.ts";
import { hostForPods } from "../scripts/host-for-pods.ts";
import { startScriptedModel } from "../scripts/scripted-model/index.ts";
import { Input } from "./input.ts";
import { startLocalStore } from "./local-store.ts";
import { timed } from "./measure.ts";
import { Rig } from "./rig.ts";

// What one leaf costs the parts that all pods share. docs/performance.md estimates a large pool from it.
const PODS = 20;
const TURNS = 20;
const ANSWER_BYTES = 2000;
/** The unit of the times in /proc, which Linux fixes. */
const TICK_MS = 10;

const rig = new Rig();
const host = hostForPods();
const model = await startScriptedModel(() => "Done.", { host: host.listen });

async function cpuMsOf(pod: string): Promise<number> {
  const stat = await rig.kubectl("exec", pod, "--", "cat", "/proc/1/stat");
  const [user, system] = stat.split(" ").slice(13);
  return (Number(user) + Number(system)) * TICK_MS;
}

/** The totals so far. */
async function counters() {
  const metrics = await rig.kubectl("get", "--raw", "/metrics");
  const hget = ["redis-cli", "hget", `promote:${rig.namespace}:leaf:v1:usage`];
  const bytesOf = async (kind: string) =>
    Number(await rig.kubectl("exec", "promote-redis-0", "--", ...hget, kind));
  return [
    await cpuMsOf("promote-harness-0"),
    await cpuMsOf("promote-redis-0"),
    Number(/^process_cpu_seconds_total (.+)/m.exec(metrics)?.[1]) * 1000,
    await bytesOf("records"),
    await bytesOf("transcripts"),
  ];
}

/** Runs leaves that each make so many turns with a shell call, and gives the counters' rise for one. */
async function costOf(harness: HarnessClient, leaves: number, turns: number): Promise<number[]> {
  const configRef = await rig.kubectl("get", "pb", "units", "-o", "jsonpath={.status.digest}");
  model.script = ({ turn }) => {
    model.requests.length = 0;
    const tools = [{ name: "bash", input: { command: "seq 500" } }];
    return turn < turns ? { tools } : "x".repeat(ANSWER_BYTES);
  };
  async function leaf(): Promise<void> {
    const sessionId = randomUUID();
    await harness.submit({ sessionId, kind: "prompt", configRef, prompt: "Go." });
    const { status, message } = await harness.wait(sessionId);
    if (status !== "responded") throw new Error(`The leaf ended as ${status}: ${message}`);
  }
  const before = await counters();
  await pMap(Array(leaves).keys(), leaf, { concurrency: 2 * PODS });
  return (await counters()).map((total, index) => (total - (before[index] ?? 0)) / leaves);
}

/** The time to count a busy pool's places and take the one that is free. The pods are only names. */
async function placingMs(leases: Leases, count: number): Promise<number> {
  const pods = Array.from({ length: count }, () => ({ uid: randomUUID(), cap: 1 }));
  const tenant = `sha256:${"0".repeat(64)}`;
  async function take(among: typeof pods): Promise<() => Promise<boolean>> {
    const holder = randomUUID();
    const claim = { pool: "default", tenant, holder, ttlMs: 600_000, pods: among };
    const grant = await leases.acquire(claim);
    if (!grant) throw new Error("No place was free.");
    return () => leases.release(grant.uid, holder, true);
  }
  for (const pod of pods.slice(1)) await take([pod]);
  const repeats = 200;
  const total = await timed(async () => {
    for (let i = 0; i < repeats; i++) {
      await leases.list();
      await (await take(pods))();
    }
  });
  return total / repeats;
}

async function reportLeaves(): Promise<void> {
  await rig.install({
    networkPolicies: false,
    operator: { replicas: 1 },
    harness: { replicas: 1 },
    sandbox: { replicas: PODS },
    model: { baseUrl: model.url.replace(host.listen, host.name), existingSecret: "model" },
  });
  await rig.push(Input.generate(1, 8_600_000, join(rig.dir, "input")), "units");
  const harness = await openHarness(rig.api);
  try {
    await costOf(harness, 200, 1);
    console.log(
      "| A leaf of | Harness, ms | Redis, ms | API server, ms | Result, B | Transcript, B |",
    );
    console.log(`| --- |${" ---: |".repeat(5)}`);
    for (const [leaves, turns] of [
      [1000, 0],
      [200, TURNS],
    ] as const) {
      const cells = (await costOf(harness, leaves, turns)).map((cost) => cost.toFixed(1));
      console.log(`| ${turns} tool calls | ${cells.join(" | ")} |`);
    }
  } finally {
    harness.close();
  }
}

async function reportPlacing(): Promise<void> {
  const store = startLocalStore(rig.dir);
  try {
    for (const count of [PODS, 1000]) {
      await store.redis.flushall();
      const ms = await placingMs(new Leases(store), count);
      console.log(`Placing a leaf among ${count} pods: ${ms.toFixed(1)} ms`);
    }
  } finally {
    store.stop();
  }
}

try {
  await reportLeaves();
  await reportPlacing();
} finally {
  await Promise.all([model.close(), rig.remove()]);
}
