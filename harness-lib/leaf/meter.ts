import { setTimeout as sleep } from "node:timers/promises";
import { NO_USAGE, type Usage } from "../../core/leaf/result.ts";
import { throughOutage } from "../../core/outage.ts";
import { type Budget, LimitReached } from "../spending/spending.ts";
import type { Recorder } from "./recorder.ts";

/** At a limit, the calls in flight get this long to end, and so to say exactly what they cost. */
const SETTLE_MS = 10_000;
const CHARACTERS_PER_TOKEN = 4;

/** For text that the provider has not counted. */
export function estimateTokens(characters: number): number {
  return Math.ceil(characters / CHARACTERS_PER_TOKEN);
}

/** The same for a request. The length of an image's data says little about its tokens. */
export function estimateRequestTokens(json: string): number {
  return estimateTokens(json.replace(/"data":"[^"]*"/g, "").length);
}

/** Sees every model call of a leaf and its subagents, on any runtime, and stops the leaf at a limit. */
export class Meter {
  readonly #budget: Budget;
  readonly #recorder: Recorder;
  readonly #stop: AbortController;
  readonly #inFlight = new Set<Promise<void>>();
  #spentUsd: number;
  #hasUnpriced = false;

  /** `spent` is what earlier starts of the leaf have used. */
  constructor(budget: Budget, recorder: Recorder, stop: AbortController, spent = NO_USAGE) {
    this.#budget = budget;
    this.#recorder = recorder;
    this.#stop = stop;
    this.#spentUsd = budget.weigh(spent);
  }

  async beginCall(): Promise<Disposable> {
    const { signal } = this.#stop;
    signal.throwIfAborted();
    try {
      // While Redis is away nobody knows what others have spent, so a shared limit holds the call.
      await throughOutage(() => this.#budget.check(this.#spentUsd), { signal });
    } catch (error) {
      await this.#settle();
      this.#stop.abort(this.#explained(error));
    }
    signal.throwIfAborted();
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#inFlight.add(promise);
    return {
      [Symbol.dispose]: () => {
        this.#inFlight.delete(promise);
        resolve();
      },
    };
  }

  spend(usage: Usage, model?: string): void {
    const usd = this.#budget.weigh(usage);
    this.#spentUsd += usd;
    this.#hasUnpriced ||= usage.costUsd === null;
    this.#budget.charge(usd);
    this.#recorder.spend(usage, model);
  }

  async #settle(): Promise<void> {
    const settled = new AbortController();
    const signal = AbortSignal.any([settled.signal, this.#stop.signal]);
    const patience = sleep(SETTLE_MS, undefined, { signal }).catch(() => {});
    await Promise.race([Promise.all(this.#inFlight), patience]);
    settled.abort();
  }

  #explained(error: unknown): unknown {
    if (error instanceof LimitReached && this.#hasUnpriced) {
      error.message +=
        " Its model has no price in model.prices, so its tokens were counted at spending.unpricedTokensPerUsd.";
    }
    return error;
  }
}
