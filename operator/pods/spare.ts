import type { Copy } from "../../core/sandbox/copy.ts";

/** Below this, linking takes less time than starting a process. */
const WORTH_PREPARING_FILES = 50;
/** Every pod starts at once, and would take the CPU from whoever is being told that it is Ready. */
const DELAY_MS = 150;

/** Decides when a pod links a spare: a copy of a revision, for the next edit to be made in. */
export class Spare {
  /** The copy that the pod was last asked to link. */
  digest?: string;
  #next?: { digest: string; dueAt: number };

  get dueAt(): number {
    return this.#next?.dueAt ?? 0;
  }

  /** Says whether to link `copy` now, and if so takes it as done. */
  takeIfDue(copy: Copy, now: number): boolean {
    const { digest, files } = copy;
    if (digest === this.digest || files < WORTH_PREPARING_FILES) return false;
    if (this.#next?.digest !== digest) this.#next = { digest, dueAt: now + DELAY_MS };
    if (now < this.#next.dueAt) return false;
    this.digest = digest;
    return true;
  }

  forget(): void {
    this.digest = undefined;
    this.#next = undefined;
  }
}
