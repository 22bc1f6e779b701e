import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";

/** A leaf's outputs and what is kept of it take about eight times their size until they are stored. */
const turns = pLimit(2);
/** Past this, something holds a turn up, and a leaf's work matters more than the bound on memory. */
const MAX_WAIT_MS = 60_000;

/** One leaf's turn at holding large files, of the few that a process gives out at once. */
export class FilesTurn implements Disposable {
  readonly #ended = Promise.withResolvers<void>();
  #granted?: Promise<void>;

  /** Never rejects: `signal` only ends the wait. */
  async take(signal: AbortSignal): Promise<void> {
    this.#granted ??= new Promise((grant) => {
      void turns(() => {
        grant();
        return this.#ended.promise;
      });
    });
    const tooLong = sleep(MAX_WAIT_MS, undefined, { signal, ref: false }).catch(() => {});
    await Promise.race([this.#granted, tooLong]);
  }

  [Symbol.dispose](): void {
    this.#ended.resolve();
  }
}
