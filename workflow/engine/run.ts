import { setMaxListeners } from "node:events";
import { messageOf, PromoteError } from "../../core/error.ts";
import type { Harness } from "../api.ts";
import type { BillingPolicy } from "../billing.ts";
import type { Failure, Fields, RecordedOptions } from "../journal/events.ts";
import type { Replay } from "../journal/replay.ts";
import type { Observer } from "../journal/state.ts";
import type { Journal } from "../journal/write.ts";
import type { Spawner } from "../spawners/spawner.ts";
import { Failures } from "./failures.ts";
import { Spending } from "./spending.ts";

export interface Limits {
  maxAgents: number;
  concurrency: number;
  maxCostUsd?: number;
  timeoutMs?: number;
  agentTimeoutMs: number;
}

/** Everything that is settled before a script starts. */
export interface Plan {
  script: { name: string; path: string; expectsProject?: boolean };
  args: unknown;
  /** The checkout, which holds the journal and the claims. */
  root: string;
  /** Where local agents start. */
  cwd: string;
  harness: Harness;
  model?: string;
  digest?: string;
  limits: Limits;
  /** For the journal, from which a resume takes them. */
  options?: RecordedOptions;
  /** The flags that this run takes from the one that it resumes. */
  keptFlags?: string[];
  billing: BillingPolicy;
  spawners: Partial<Record<Harness, Spawner>>;
  replay: Replay;
  instructionTokens(harness: Harness): Promise<number | undefined>;
  observe: Observer;
  /** Ends the run, with the signal's reason as its error. */
  signal: AbortSignal;
}

/** What the parts of a running engine share: the journal, the cost limit, and the one way to stop. */
export class Run {
  readonly plan: Plan;
  readonly journal: Journal;
  readonly spending: Spending = new Spending(this);
  readonly failures = new Failures();
  readonly #stop = new AbortController();
  readonly #work = new Set<Promise<unknown>>();

  constructor(plan: Plan, journal: Journal) {
    this.plan = plan;
    this.journal = journal;
    setMaxListeners(0, this.signal);
  }

  /** Aborts when the run is over, for whatever reason. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  /** The first failure counts. A script cannot catch it. */
  fail(error: unknown): void {
    this.#stop.abort(error);
  }

  log(level: Fields<"log">["level"], message: string): void {
    this.journal.append({ type: "log", level, message });
  }

  /** Marks work that must be over before the run is. */
  track<T>(work: Promise<T>): Promise<T> {
    const done = () => this.#work.delete(work);
    this.#work.add(work);
    work.then(done, done);
    return work;
  }

  async settled(): Promise<void> {
    await Promise.allSettled(this.#work);
  }
}

export function failureOf(error: unknown): Failure {
  const code = error instanceof PromoteError ? error.code : "script_failed";
  // An error from a script's own realm is no instance of this realm's Error.
  return { code, message: String((error as Error)?.message || messageOf(error)) };
}

/** What a stopped script waits for. Were it thrown at instead, it could catch that and go on. */
export function never(): Promise<never> {
  return new Promise(() => {});
}
