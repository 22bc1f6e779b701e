import { messageOf, PromoteError } from "../../core/error.ts";
import type { SuiteHarness } from "../../core/evals/suite.ts";
import { MAX_PRIORITY } from "../../core/leaf/envelope.ts";
import type { Harness, World } from "../world.ts";

/** How often the leaves are looked at, to tell work from waiting. */
const LOOK_MS = 5000;
const FIRST_RETRY_MS = 2000;
const LAST_RETRY_MS = 5 * 60_000;
const CANCEL_TRIES = 5;

/** What kept an attempt from reaching a verdict. `reason` is a code from docs/reasons.md. */
export interface Outage {
  reason: string;
  message: string;
}

/** Records its verdict, or gives the outage. It takes up the leaves of the attempts before it. */
export type Attempt = (harness: SuiteHarness, signal: AbortSignal) => Promise<Outage | undefined>;

/** Repeats an attempt at one check until it has a verdict, and knows what that waits for. */
export class Job {
  /** Set while nothing of the check is at work. */
  waitingFor?: string;
  /** When a leaf of it was last seen at work. */
  activeAt = Date.now();
  /** Resolves when the job asks nothing more of the harness. */
  readonly ended: Promise<void>;
  readonly #harness: Harness;
  readonly #onChange: () => void;
  readonly #stop = new AbortController();
  /** Ends the pause between two attempts. */
  #wake?: AbortController;
  readonly #awaited = new Set<string>();
  /** A leaf runs for a while against a model that is down, so then only a result shows progress. */
  #modelIsDown = false;

  constructor(world: World, attempt: Attempt, onChange: () => void) {
    this.#onChange = onChange;
    this.#harness = world.openHarness((error) => this.#waitOut(outageOf(error)));
    void this.#keepLooking();
    this.ended = this.#run(attempt).finally(() => {
      this.stop();
      this.#harness.close();
    });
  }

  /** Its leaves go on, for another job to take up. */
  stop(): void {
    this.#stop.abort();
  }

  /** Has a job that is waiting out an outage try again now. */
  retryNow(): void {
    this.#wake?.abort();
  }

  async #run(attempt: Attempt): Promise<void> {
    const { signal } = this.#stop;
    for (let retryMs = FIRST_RETRY_MS; !signal.aborted; ) {
      const outage = await attempt(this.#watched(), signal).catch(outageOf);
      if (signal.aborted) return;
      if (!outage) return this.#onChange();
      this.#modelIsDown = outage.reason === "model_error";
      this.#waitOut(outage);
      this.#wake = new AbortController();
      await pause(retryMs, AbortSignal.any([signal, this.#wake.signal]));
      // Asking a harness that is away costs nothing, where other attempts may each pay for a leaf.
      if (outage.reason !== "harness_unreachable") retryMs = Math.min(retryMs * 2, LAST_RETRY_MS);
    }
  }

  #watched(): SuiteHarness {
    const harness = this.#harness;
    return {
      // A push waits for its checks.
      submit: (envelope) => harness.submit({ ...envelope, priority: MAX_PRIORITY }),
      cancel: (sessionId, signal) => harness.cancel(sessionId, signal),
      status: (sessionId) => harness.status(sessionId),
      wait: async (sessionId, signal) => {
        this.#awaited.add(sessionId);
        const result = await harness
          .wait(sessionId, signal)
          .finally(() => this.#awaited.delete(sessionId));
        if (result.grade) {
          this.#modelIsDown = false;
          this.#noteWork();
        }
        return result;
      },
    };
  }

  async #keepLooking(): Promise<void> {
    const { signal } = this.#stop;
    for (;;) {
      await pause(LOOK_MS, signal);
      if (signal.aborted) return;
      // A harness that is away is reported by its connection.
      await this.#look().catch(() => {});
    }
  }

  async #look(): Promise<void> {
    let pool: string | undefined;
    for (const sessionId of [...this.#awaited]) {
      const leaf = await this.#harness.status(sessionId);
      if (leaf.status !== "queued") return this.#noteWork();
      pool = leaf.pool;
    }
    if (pool === undefined || Date.now() - this.activeAt < LOOK_MS) return;
    this.#wait(`It is at the head of the queue, and no pod of the pool "${pool}" is free for it.`);
  }

  #noteWork(): void {
    if (this.#modelIsDown) return;
    this.waitingFor = undefined;
    this.activeAt = Date.now();
    this.#onChange();
  }

  #waitOut({ reason, message }: Outage): void {
    this.#wait(`${message} [${reason}]`);
  }

  #wait(cause: string): void {
    if (cause === this.waitingFor) return;
    this.waitingFor = cause;
    this.#onChange();
  }
}

/** Cancels the open leaves of a check. If the harness stays away, they end by themselves. */
export async function cancelLeaves(world: World, prefix: string, signal: AbortSignal) {
  const harness = world.openHarness(() => {});
  const cancelAll = async () => {
    // In this order, so that a leaf which starts meanwhile is in one of the lists.
    for (const status of ["queued", "running"]) {
      const open = await harness.list({ status, search: prefix, limit: 100_000 });
      const ours = open.filter(({ sessionId }) => sessionId.startsWith(`${prefix}/`));
      await Promise.all(ours.map(({ sessionId }) => harness.cancel(sessionId)));
    }
    return true;
  };
  for (let tries = 0; tries < CANCEL_TRIES && !signal.aborted; tries++) {
    if (await cancelAll().catch(() => false)) break;
    await pause(FIRST_RETRY_MS * 2 ** tries, signal);
  }
  harness.close();
}

export function outageOf(error: unknown): Outage {
  const reason = error instanceof PromoteError ? error.code : "harness_error";
  return { reason, message: messageOf(error) };
}

/** Resolves early when `signal` aborts. It uses the global timer, which the model test replaces. */
function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", end);
  });
}
