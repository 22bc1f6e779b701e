import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import type { Finished } from "../journal/replay.ts";

/** How much longer than the first time a script may take to ask for an agent. */
const SLACK_MS = 1000;

/**
 * Hands out replayed results in the order in which they first arrived, one for each turn of the
 * event loop. A script that reacts to whichever comes first then takes the path that it took before.
 */
export class ReplayOrder {
  /** By position. */
  readonly #recorded: Finished[];
  readonly #signal: AbortSignal;
  readonly #asked = new Map<number, () => void>();
  /** No agent before this position is waiting. */
  #next = 0;
  /** Once an agent's turn has passed without a call for it, the script is on another path. */
  #diverged = false;
  #delivery?: Promise<void>;
  #wake?: AbortController;

  constructor(finished: Iterable<Finished>, signal: AbortSignal) {
    this.#recorded = [...finished].sort((a, b) => a.position - b.position);
    this.#signal = signal;
    signal.addEventListener("abort", () => this.#wake?.abort());
  }

  /** Resolves when it is this agent's turn. */
  turnOf({ position }: Finished): Promise<void> {
    const turn = new Promise<void>((resolve) => this.#asked.set(position, resolve));
    if (position <= this.#next) this.#wake?.abort();
    this.#next = Math.min(this.#next, position);
    this.#delivery ??= this.#deliver();
    return turn;
  }

  /** Resolves once the script has every replayed result that it can ask for by now. */
  async caughtUp(): Promise<void> {
    while (this.#delivery !== undefined) {
      await this.#delivery;
      // The script gets the last result a turn later, and may then ask for more.
      await setImmediate();
      await setImmediate();
    }
  }

  async #deliver(): Promise<void> {
    while (this.#asked.size > 0) {
      await setImmediate();
      if (!this.#asked.has(this.#next)) await this.#waitForCall();
      while (!this.#asked.has(this.#next)) this.#next += 1;
      this.#asked.get(this.#next)?.();
      this.#asked.delete(this.#next);
      this.#next += 1;
    }
    this.#delivery = undefined;
  }

  /** The script may be reading a file or sleeping before it asks for the agent that is next. */
  async #waitForCall(): Promise<void> {
    if (this.#diverged || this.#signal.aborted) return;
    this.#wake = new AbortController();
    const patienceMs = (this.#recorded[this.#next]?.pauseMs ?? 0) + SLACK_MS;
    this.#diverged = await sleep(patienceMs, true, { signal: this.#wake.signal }).catch(
      () => false,
    );
  }
}
