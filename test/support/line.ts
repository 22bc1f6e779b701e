import { EventEmitter } from "node:events";
import { NO_USAGE } from "../../core/leaf/result.ts";
import { Pods, SandboxPool } from "../../harness-lib/index.ts";

/** Stores a queued leaf, as a submission does. `fields` go into its summary. */
export function enqueue(records, sessionId: string, fields = {}, more = {}) {
  const queuedAt = new Date().toISOString();
  const summary = { sessionId, pool: "default", status: "queued", usage: NO_USAGE, queuedAt };
  return records.create({
    envelope: { sessionId, kind: "prompt", prompt: sessionId },
    fingerprint: sessionId,
    summary: { ...summary, ...fields },
    output: { text: "", findings: [] },
    ...more,
  });
}

/**
 * A replica's own view of pods that all replicas share through real leases. Each call in a pod
 * succeeds if `answer(pod, argv)` resolves to true.
 */
export function standInPool(store, { pods: count = 1, cap = 1, answer = async () => true } = {}) {
  const pods = new Pods({ path: () => "" }, "pool", undefined, ["default"]);
  const ready = Array.from({ length: count }, (_, at) => {
    return { name: `pod-${at}`, uid: `uid-${at}`, pool: "default", cap, isolated: true };
  });
  pods.watch.failingSince = undefined;
  const call = (pod) => async (argv) => {
    return { exitCode: (await answer(pod.name, argv)) ? 0 : 1, output: Buffer.alloc(0) };
  };
  Object.assign(pods, {
    changes: new EventEmitter().setMaxListeners(0),
    ready: () => ready,
    stateOf: () => ({ status: { phase: "Running" } }),
    sweep: async () => {},
    shell: (pod) => ({ call: call(pod) }),
  });
  return new SandboxPool(pods, store);
}
