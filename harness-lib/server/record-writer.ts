import pLimit from "p-limit";
import { PromoteError } from "../../core/error.ts";
import type { EventBody } from "../../core/leaf/result.ts";
import { throughOutage } from "../../core/outage.ts";
import type { LeafRecord } from "./leaf-record.ts";
import type { Records } from "./records.ts";

/** The work is done and paid for, so its record waits longer for Redis than a running leaf does. */
const PATIENCE_MS = 300_000;

/** One attempt's writes to a leaf's record. They arrive in order and once each, through an outage. */
export class RecordWriter {
  readonly #records: Records;
  readonly #sessionId: string;
  readonly #owner: string;
  readonly #inTurn = pLimit(1);
  readonly #closed = new AbortController();
  #writes = 0;
  #failingSince?: number;

  constructor(records: Records, sessionId: string, owner: string) {
    this.#records = records;
    this.#sessionId = sessionId;
    this.#owner = owner;
  }

  /** Throws `interrupted` if the leaf has another owner. */
  async write(set: Partial<LeafRecord>, body?: EventBody): Promise<void> {
    const event = body && { at: new Date().toISOString(), ...body };
    const change = { owner: this.#owner, set, event, number: ++this.#writes };
    if (await this.after(() => this.#records.change(this.#sessionId, change))) return;
    throw new PromoteError("interrupted", "Another replica has taken the leaf over.");
  }

  /** Takes a step once the writes so far are in. It may be taken more than once. */
  after<T>(step: () => Promise<T>): Promise<T> {
    return this.#inTurn(async () => {
      // One outage has one time limit, however many writes wait behind it.
      this.#failingSince ??= Date.now();
      const forMs = this.#failingSince + PATIENCE_MS - Date.now();
      const result = await throughOutage(step, { forMs, signal: this.#closed.signal });
      this.#failingSince = undefined;
      return result;
    });
  }

  /** From now on nothing waits for Redis. */
  close(): void {
    this.#closed.abort();
  }
}
