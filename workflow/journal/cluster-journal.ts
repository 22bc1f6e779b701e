import { hasReason, PromoteError } from "../../core/error.ts";
import { formatBytes } from "../../core/format-bytes.ts";
import type { JobsClient } from "../../core/jobs/client.ts";
import { type Ending, MAX_EVENT_BYTES, type Progress } from "../../core/jobs/schema.ts";
import { throughOutage } from "../../core/outage.ts";
import type { JournalEvent } from "./events.ts";
import { parseLines } from "./read.ts";
import type { RunState } from "./state.ts";
import { summarize } from "./summary.ts";
import type { JournalStore } from "./write.ts";

/** How soon a run hears that it was cancelled. */
const PULSE_MS = 1000;
const BATCH_BYTES = 1024 * 1024;

export interface Claim {
  runId: string;
  writer: string;
  /** The journal can no longer be written. The process must exit, and leave its leaves at work. */
  onLost(error: unknown): never;
}

/** The journal of a run in the cluster, as its pod writes it: in order, and in batches. */
export class ClusterJournal implements JournalStore {
  readonly runId: string;
  readonly earlier: JournalEvent[];
  readonly #jobs: JobsClient;
  readonly #claim: Claim;
  readonly #stop = new AbortController();
  readonly #pulse = setInterval(() => void this.#send(), PULSE_MS);
  /** The leaves whose end has not been seen. */
  readonly #leaves = new Set<string>();
  #storedLines: number;
  #queue: string[] = [];
  #sending = Promise.resolve();
  #nextRound?: Promise<void>;
  #ending?: Ending;
  /** Once it is set, no further event is stored. */
  #full?: PromoteError;
  #state?: RunState;
  #counted?: Omit<Progress, "leaves"> & { at: number };

  static async open(jobs: JobsClient, claim: Claim): Promise<ClusterJournal> {
    const { lines } = await throughOutage(() => jobs.journal(claim.runId));
    return new ClusterJournal(jobs, claim, lines);
  }

  constructor(jobs: JobsClient, claim: Claim, lines: string[]) {
    this.runId = claim.runId;
    this.earlier = parseLines(lines, `the journal of run ${claim.runId}`);
    this.#jobs = jobs;
    this.#claim = claim;
    this.#storedLines = lines.length;
    for (const event of this.earlier) this.#noteLeaf(event);
  }

  /** Aborts when the run is cancelled, or its journal is full. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  write(event: JournalEvent, state: RunState): void {
    // The next pod finds the leaf again, whereas a failure in the journal would be final.
    if ("error" in event && event.error?.code === "leaf_out_of_reach") {
      this.#claim.onLost(new PromoteError("leaf_out_of_reach", event.error.message));
    }
    this.#state = state;
    this.#noteLeaf(event);
    const line = JSON.stringify(event);
    const bytes = Buffer.byteLength(line);
    if (bytes > MAX_EVENT_BYTES) {
      const message = `An event of the run (${event.type}) has ${formatBytes(bytes)}, and may have ${formatBytes(MAX_EVENT_BYTES)}.`;
      this.#overflow(new PromoteError("journal_full", message));
    }
    if (!this.#full) this.#queue.push(line);
    // They are stored together, so that no pod ever goes on from a journal that has ended.
    if (event.type === "run.end") this.#ending = { status: event.status, error: event.error };
    void this.#send();
  }

  async stored(): Promise<void> {
    await this.#send();
    if (this.#full) throw this.#full;
  }

  heartbeat(): void {}

  close(): void {}

  /** Stores the run's end, and gives it. `failure` is for a run that the engine did not get to end. */
  async finish(failure?: Ending["error"]): Promise<Ending> {
    this.#ending ??= { status: "failed", error: failure };
    clearInterval(this.#pulse);
    await this.#send();
    return this.#finalEnding(this.#ending);
  }

  /** Resolves once all that is queued now has been stored. Calls that come meanwhile share one round. */
  #send(): Promise<void> {
    this.#nextRound ??= this.#sending.then(async () => {
      this.#nextRound = undefined;
      do await this.#sendBatch();
      while (this.#queue.length > 0);
    });
    this.#sending = this.#nextRound;
    return this.#nextRound;
  }

  async #sendBatch(): Promise<void> {
    const lines = this.#takeBatch();
    const { runId, writer } = this.#claim;
    const isLast = this.#queue.length === 0;
    const ending = isLast && this.#ending ? this.#finalEnding(this.#ending) : undefined;
    const progress = this.#progress();
    const append = { runId, writer, after: this.#storedLines, lines, progress, ending };
    try {
      const { cancelled } = await throughOutage(() => this.#jobs.append(append));
      this.#storedLines += lines.length;
      if (cancelled) this.#stop.abort(new PromoteError("run_cancelled", "The run was cancelled."));
    } catch (error) {
      if (!hasReason(error, "journal_full")) this.#claim.onLost(error);
      this.#overflow(error);
      await this.#sendBatch();
    }
  }

  #takeBatch(): string[] {
    let size = 0;
    const lastIndex = this.#queue.findIndex((line) => {
      size += line.length;
      return size >= BATCH_BYTES;
    });
    return this.#queue.splice(0, lastIndex < 0 ? this.#queue.length : lastIndex + 1);
  }

  /** A run whose journal lacks events has not succeeded, whatever its script returned. */
  #finalEnding(ending: Ending): Ending {
    const full = this.#full;
    return full ? { status: "failed", error: { code: full.code, message: full.message } } : ending;
  }

  #overflow(error: PromoteError): void {
    this.#full ??= error;
    this.#queue = [];
    this.#stop.abort(error);
  }

  #noteLeaf(event: JournalEvent): void {
    if (event.type === "attempt.start" && event.childId) this.#leaves.add(event.childId);
    if (event.type === "attempt.end" && event.childId) this.#leaves.delete(event.childId);
  }

  #progress(): Progress | undefined {
    if (!this.#state) return undefined;
    // Counting reads every agent, so it is not done for every batch.
    if (!this.#counted || this.#ending || Date.now() - this.#counted.at >= PULSE_MS / 2) {
      const { agents, costUsd, failedStages } = summarize(this.#state);
      this.#counted = { agents, costUsd, failedStages, at: Date.now() };
    }
    const { agents, costUsd, failedStages } = this.#counted;
    return { agents, costUsd, failedStages, leaves: [...this.#leaves] };
  }
}
