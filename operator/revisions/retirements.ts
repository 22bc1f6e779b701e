import type { Placement } from "../../core/store/pins.ts";
import type { BlobStore } from "../world.ts";
import { samePlacement } from "./target.ts";

/**
 * Orders the removal of a copy against its return. From a retirement until the copy is gone, a leaf
 * must not be able to pin it, or it would lease a pod and then lose its files.
 */
export class Retirements {
  readonly #store: BlobStore;
  readonly #running = new Map<Promise<boolean>, Placement>();

  constructor(store: BlobStore) {
    this.#store = store;
  }

  /** Runs `remove` unless a leaf pins the digest. Says whether it did. */
  retire(placement: Placement, remove: () => Promise<void>): Promise<boolean> {
    const removal = this.#store.retireUnlessPinned(placement).then(async (retired) => {
      if (retired) await remove();
      return retired;
    });
    this.#running.set(removal, placement);
    return removal.finally(() => this.#running.delete(removal));
  }

  /** Lets leaves pin these again. They must be claimed already, so that no new removal starts. */
  async reinstate(placements: Placement[]): Promise<void> {
    const rivals = [...this.#running].filter(([, placement]) =>
      placements.some((other) => samePlacement(other, placement)),
    );
    await Promise.allSettled(rivals.map(([removal]) => removal));
    await this.#store.reinstate(placements);
  }
}
