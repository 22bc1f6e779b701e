import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { buildBundle } from "../../cli/build-bundle.ts";
import { execInPod } from "../../core/kube/pod-stream.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import { uploadBundle } from "../../core/store/upload.ts";
import { ConfigResolver } from "../../harness-lib/leaf/bundle-config.ts";
import { unpackConfig } from "../../harness-lib/leaf/unpack-config.ts";
import type { ScriptedModel } from "../../scripts/scripted-model/index.ts";
import type { Input } from "../input.ts";
import { startLocalStore } from "../local-store.ts";
import { type Case, timed } from "../measure.ts";
import type { Rig } from "../rig.ts";

const REPEATS = 20;
const TOOL_CALLS = 200;

export async function* leafCases(
  rig: Rig,
  input: Input,
  model: ScriptedModel,
): AsyncGenerator<Case> {
  yield* coldConfiguration(rig, input);

  await rig.push(input, "bench");
  const configRef = await rig.kubectl("get", "pb", "bench", "-o", "jsonpath={.status.digest}");
  const [pod = ""] = await rig.pods();
  const harness = await openHarness(rig.api);
  async function leaf(toolCalls: number): Promise<void> {
    const tools = Array.from({ length: toolCalls }, () => ({
      name: "bash",
      input: { command: "true" },
    }));
    model.requests.length = 0;
    model.script = ({ turn }) => (turn === 0 && toolCalls > 0 ? { tools } : "Done.");
    const { sessionId } = await harness.submit({
      sessionId: randomUUID(),
      kind: "prompt",
      configRef,
      prompt: "Go.",
    });
    const { status, message } = await harness.wait(sessionId);
    if (status !== "responded") throw new Error(`The leaf ended as ${status}: ${message}`);
  }
  async function newExec(): Promise<void> {
    const stream = await execInPod(rig.api, { pod, container: "sandbox" }, ["true"]);
    if (!stream.destroyed) await once(stream, "error");
  }

  try {
    // Every pod's channel is open, and the harness's code is compiled.
    for (let i = 0; i < 60; i++) await leaf(1);
    yield {
      name: "A leaf's whole overhead on a warm harness",
      target: 1,
      baseline: { name: "2 new execs", run: async () => 2 * (await meanOf(newExec)) },
      ours: () => meanOf(() => leaf(0)),
    };
    yield {
      name: "One tool call in the sandbox",
      target: 10,
      baseline: { name: "a new exec", run: () => meanOf(newExec) },
      ours: async () =>
        ((await timed(() => leaf(TOOL_CALLS + 1))) - (await timed(() => leaf(1)))) / TOOL_CALLS,
    };
  } finally {
    harness.close();
  }
}

/** Both sides read from a Redis on this machine, since a tunnel would slow the baseline more. */
async function* coldConfiguration(rig: Rig, input: Input): AsyncGenerator<Case> {
  const store = startLocalStore(rig.dir);
  try {
    const { bundle } = buildBundle({ project: input.project }, rig.userOf(input).env);
    await uploadBundle(store, bundle);
    const revision = { digest: bundle.digest, manifestDigest: bundle.parts[0].hash };
    const unpack = () => unpackConfig(store, bundle.digest, join(rig.dir, randomUUID()));
    yield {
      name: "A leaf's configuration on a cold harness",
      target: 10,
      baseline: { name: "fetch, verify and unpack it all", run: () => timed(unpack) },
      ours: () => timed(() => new ConfigResolver(store).resolve(revision)),
    };
  } finally {
    store.stop();
  }
}

async function meanOf(work: () => Promise<void>): Promise<number> {
  const total = await timed(async () => {
    for (let i = 0; i < REPEATS; i++) await work();
  });
  return total / REPEATS;
}
