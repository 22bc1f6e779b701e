import { setTimeout as sleep } from "node:timers/promises";
import type { V1Pod } from "@kubernetes/client-node";
import { PromoteError } from "../../core/error.ts";
import { isNodeSilent, lossOf, nodeGone } from "./pod-loss.ts";
import type { Pod, Pods } from "./pods.ts";
import type { PodFate } from "./steady-shell.ts";

/** A container's shells end a moment before its kubelet reports why. */
const REPORT_MS = 3000;
/** An API server that has just come back may show healthy nodes as silent, and refuse an exec. */
const SILENT_NODE_MS = 5000;

/** Follows the pod of one lease, until it is disposed of. */
export class PodMonitor implements PodFate, Disposable {
  readonly #pods: Pods;
  readonly #pod: Pod;
  readonly #lost = new AbortController();
  /** The pod's state, and since when it has said so, while it says that its node is silent. */
  #silent?: { state: V1Pod; since: number };

  constructor(pods: Pods, pod: Pod) {
    this.#pods = pods;
    this.#pod = pod;
    pods.changes.on(pod.uid, this.#observe);
    const state = pods.stateOf(pod);
    this.#observe(state ?? { metadata: { name: pod.name } }, !state);
  }

  /** Aborts with `sandbox_lost`. */
  get signal(): AbortSignal {
    return this.#lost.signal;
  }

  check(failingForMs: number): void {
    const silent = this.#silent;
    if (silent && this.#pods.isCurrent()) {
      const both = Math.min(failingForMs, Date.now() - silent.since);
      if (both >= SILENT_NODE_MS) this.#lost.abort(nodeGone(silent.state));
    }
    this.signal.throwIfAborted();
  }

  async lose(message: string): Promise<Error> {
    await sleep(REPORT_MS, undefined, { signal: this.signal }).catch(() => {});
    return this.signal.reason ?? new PromoteError("sandbox_lost", message);
  }

  [Symbol.dispose](): void {
    this.#pods.changes.off(this.#pod.uid, this.#observe);
  }

  readonly #observe = (state: V1Pod, deleted: boolean): void => {
    const container = { name: this.#pod.sandboxContainer, id: this.#pod.containerId };
    const loss = lossOf(state, container, deleted);
    if (loss) this.#lost.abort(loss);
    const since = this.#silent?.since ?? Date.now();
    this.#silent = isNodeSilent(state) ? { state, since } : undefined;
  };
}
