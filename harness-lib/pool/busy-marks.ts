import { DELETION_COST, LEAVING, LEAVING_COST } from "../../core/store/pod-places.ts";
import type { Leases } from "./leases.ts";
import type { Pod, Pods } from "./pods.ts";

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
    if (state?.tenant === LEAVING) return;
    const busy = Object.keys(state?.holders ?? {}).length > 0;
    const metadata = this.#pods.stateOf(pod)?.metadata;
    if (!metadata || metadata.deletionTimestamp) return;
    const cost = metadata.annotations?.[DELETION_COST];
    // The operator's mark outlasts a shrink that failed. Any other value is someone else's choice.
    const isUnmarked = cost === undefined || cost === LEAVING_COST;
    if (busy && isUnmarked) await this.#pods.annotate(pod, { [DELETION_COST]: BUSY });
    if (!busy && cost === BUSY) await this.#pods.annotate(pod, { [DELETION_COST]: null });
  }
}
