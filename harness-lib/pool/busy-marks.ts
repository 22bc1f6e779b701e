import type { Leases } from "./leases.ts";
import type { Pod, Pods } from "./pods.ts";

/** A ReplicaSet that shrinks removes the pods with the lowest cost first. Absent, it is 0. */
const DELETION_COST = "controller.kubernetes.io/pod-deletion-cost";
const BUSY = "1";
/** Shorter leaves, and the moments between those of a fan-out, cost the API server no write. */
const SETTLE_MS = 500;

/** Marks the pods that have a leaf, so that a scale-down or a rollout takes the idle ones first. */
export class BusyMarks {
  readonly #pods: Pods;
  readonly #leases: Leases;
  readonly #pending = new Set<string>();

  constructor(pods: Pods, leases: Leases) {
    this.#pods = pods;
    this.#leases = leases;
  }

  /** Call it when a pod may have become busy or idle. A wrong mark costs no leaf, so it never fails. */
  review(pod: Pod): void {
    if (this.#pending.has(pod.uid)) return;
    this.#pending.add(pod.uid);
    setTimeout(() => {
      this.#pending.delete(pod.uid);
      this.#mark(pod).catch(() => {});
    }, SETTLE_MS).unref();
  }

  async #mark(pod: Pod): Promise<void> {
    const state = await this.#leases.get(pod.uid);
    const busy = Object.keys(state?.holders ?? {}).length > 0;
    const metadata = this.#pods.stateOf(pod)?.metadata;
    if (!metadata || metadata.deletionTimestamp) return;
    // Any other value is someone else's choice.
    const cost = metadata.annotations?.[DELETION_COST];
    if (busy && cost === undefined) await this.#pods.annotate(pod, { [DELETION_COST]: BUSY });
    if (!busy && cost === BUSY) await this.#pods.annotate(pod, { [DELETION_COST]: null });
  }
}
