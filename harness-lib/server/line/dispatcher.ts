import { hasKind, hasReason, messageOf } from "../../../core/error.ts";
import type { Lease } from "../../pool/lease.ts";
import { noPodNotice, type Offer } from "../../pool/pool.ts";
import type { Services } from "../services.ts";
import type { Call, NoCall, Taken } from "./line.ts";

/** Joining the line and freeing a place both wake a dispatcher. These are for what does not. */
const PAUSE_MS: Record<NoCall | "no_room" | "failed", number> = {
  door_taken: 10,
  no_room: 250,
  nobody: 250,
  results_full: 1000,
  failed: 500,
  empty: 2000,
};

/** So many leaves at the head of the line hear why it stands still, at most once in so long. */
const NOTICE = { leaves: 32, everyMs: 1000 };

/** Runs a leaf in its place, and releases that. An error in place of a lease is how the leaf ends. */
export type RunLeaf = (leaf: Taken, place: Lease | Error) => Promise<void>;

/** Takes leaves from one pool's line for this replica, each only when a place is ready for it. */
export class Dispatcher {
  readonly #services: Services;
  readonly #pool: string;
  readonly #runLeaf: RunLeaf;
  /** One for each place that this replica is confirming or using. */
  readonly #tasks = new Set<Promise<void>>();
  readonly #loop: Promise<void>;
  #isWoken = false;
  #endPause?: () => void;
  #isStopped = false;
  /** Set during a pause that only a free place can end. */
  #awaitsRoom = false;
  #toldAt = 0;

  constructor(services: Services, pool: string, runLeaf: RunLeaf) {
    this.#services = services;
    this.#pool = pool;
    this.#runLeaf = runLeaf;
    this.#loop = this.#dispatch();
  }

  wake(): void {
    this.#isWoken = true;
    this.#endPause?.();
  }

  noteArrival(): void {
    if (!this.#awaitsRoom) this.wake();
  }

  /** Takes no more leaves, and resolves when those that it has taken are done. */
  async drain(): Promise<void> {
    this.#isStopped = true;
    this.wake();
    await this.#loop;
    await Promise.all(this.#tasks);
  }

  async #dispatch(): Promise<void> {
    while (!this.#isStopped) {
      this.#isWoken = false;
      const outcome = await this.#round().catch((error) => this.#warn(error));
      if (this.#isWoken) continue;
      this.#awaitsRoom = outcome === "no_room";
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, PAUSE_MS[outcome]);
        this.#endPause = () => resolve(clearTimeout(timer));
      });
      this.#awaitsRoom = false;
    }
  }

  /** Fills the places that are free, and says why it has stopped. */
  async #round(): Promise<keyof typeof PAUSE_MS> {
    const { line, sandboxes } = this.#services;
    const pool = this.#pool;
    const mayTake = () => !this.#isStopped && this.#isBelowLimit();
    if (!mayTake()) return "no_room";
    // Redis answers in order, so the places are counted when no other replica can take them.
    const [first, free] = await Promise.all([line.call(pool), sandboxes.freePlaces(pool)]);
    if (first === "results_full") {
      await this.#tell("Results fill their share of Redis. The leaf waits for room.");
    }
    if (typeof first === "string") return first;
    try {
      if (free === undefined) await this.#tell(noPodNotice(pool));
      // A pool without pods is asked all the same, since it may never have any.
      let left = free ?? 1;
      const passedOver: string[] = [];
      for (let call: Call | NoCall = first; ; call = await line.call(pool, passedOver)) {
        if (typeof call === "string") return call;
        if (left > 0 && (await this.#place(call))) {
          left -= 1;
        } else {
          passedOver.push(call.tenant);
          await line.withdraw(call);
        }
        if (left === 0 || !mayTake()) return "no_room";
      }
    } finally {
      await line.leaveDoor(pool);
    }
  }

  #isBelowLimit(): boolean {
    return this.#tasks.size < this.#services.settings.concurrency;
  }

  /** Gives false if no free place can serve the call's tenant. */
  async #place(call: Call): Promise<boolean> {
    const { pool, revision, repoUrl } = call;
    const offer = await this.#services.sandboxes
      .offer({ pool, revision, repoUrl })
      .catch(async (error: Error) => {
        if (hasReason(error, "no_sandbox")) return error;
        await this.#services.line.withdraw(call);
        throw error;
      });
    if (!offer) return false;
    const task = this.#use(call, offer)
      .catch((error) => void this.#warn(error))
      .finally(() => {
        // A freed place has woken it already.
        if (offer instanceof Error || !this.#isBelowLimit()) this.wake();
        this.#tasks.delete(task);
      });
    this.#tasks.add(task);
    return true;
  }

  async #use(call: Call, offer: Offer | Error): Promise<void> {
    const { line } = this.#services;
    const place =
      offer instanceof Error ? offer : await offer.confirm().catch((error: Error) => error);
    let leaf: Taken | undefined;
    try {
      if (place && !this.#isStopped) leaf = await line.take(call);
      else await line.withdraw(call);
    } finally {
      if (!leaf && !(place instanceof Error)) await place?.release();
    }
    if (leaf && place) await this.#runLeaf(leaf, place);
  }

  async #tell(message: string): Promise<void> {
    const { line, records } = this.#services;
    if (Date.now() - this.#toldAt < NOTICE.everyMs) return;
    this.#toldAt = Date.now();
    const untold = await line.markTold(this.#pool, message, NOTICE.leaves);
    const event = { type: "notice", message } as const;
    await Promise.all(untold.map((sessionId) => records.change(sessionId, { event })));
  }

  #warn(error: unknown): "failed" {
    // The connection reports an outage by itself.
    if (!hasKind(error, "unreachable")) this.#services.log.warn(messageOf(error));
    return "failed";
  }
}
