import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, PromoteError } from "../../core/error.ts";
import type { EventBody } from "../../core/leaf/result.ts";
import { isOfKind } from "../../core/reasons/index.ts";
import { pack } from "../files/archive.ts";
import { FilesTurn } from "../files/turn.ts";
import { executeLeaf, MAX_STARTS } from "../leaf/execute.ts";
import type { Progress } from "../leaf/recorder.ts";
import { endingFor, type Outcome } from "../leaf/run.ts";
import { heartbeat } from "../pool/heartbeat.ts";
import type { Lease, LeaseRef } from "../pool/lease.ts";
import type { LeafRecord } from "./leaf-record.ts";
import type { Taken } from "./line/line.ts";
import { RecordWriter } from "./record-writer.ts";
import type { Services } from "./services.ts";
import { stopError } from "./stop-leaf.ts";
import { unpinLeaf } from "./submit.ts";

const FIELDS = [
  "envelope",
  "attachments",
  "earlier",
  "fingerprint",
  "revision",
  "summary",
  "output",
  "starts",
  "lease",
  "began",
  "stop",
] as const;

/** A leaf that could not use its place would get the next one at once, and fail the same way. */
const SETBACK_MS = 1000;

type Ending = Omit<Outcome, keyof Progress> & Pick<Progress, "grade">;

/** One replica's turn at a leaf: from taking it over, through any clean-up, to its result. */
export class Attempt {
  readonly #services: Services;
  readonly #sessionId: string;
  readonly #owner: string;
  readonly #takenAt: number;
  readonly #stop = new AbortController();
  readonly #writer: RecordWriter;
  readonly #filesTurn = new FilesTurn();
  #record!: LeafRecord;
  /** Until the leaf uses it. */
  #place?: Lease | Error;

  /** A leaf without a `place` is an orphan: it is cleaned up after, and ends or returns to the line. */
  constructor(services: Services, { sessionId, owner, at }: Taken, place?: Lease | Error) {
    this.#services = services;
    this.#sessionId = sessionId;
    this.#owner = owner;
    this.#takenAt = at;
    this.#place = place;
    this.#writer = new RecordWriter(services.records, sessionId, owner);
  }

  /** If this throws while the leaf is open, its hold lapses and it is an orphan. */
  async run(): Promise<void> {
    const { holds, changes, settings } = this.#services;
    const sessionId = this.#sessionId;
    using _turn = this.#filesTurn;
    const check = () => void this.#isOwner().catch(() => {});
    const stopBeating = heartbeat(
      settings.leaseSeconds * 1000,
      async () => (await this.#isOwner()) && holds.renew(sessionId, this.#owner),
      () => this.interrupt("The harness lost its hold on the leaf."),
    );
    changes.on(`stopping:${sessionId}`, check);
    try {
      const read = () => this.#services.records.read(sessionId, ...FIELDS);
      this.#record = (await this.#writer.after(read)) as LeafRecord;
      const ending = await this.#conclude().catch(endingFor);
      changes.off(`stopping:${sessionId}`, check);
      const wasSetBack = await this.#releaseUnusedPlace();
      if (!this.#mayRestart(ending)) return await this.#end(ending);
      if (wasSetBack) await sleep(SETBACK_MS);
      await this.#handBack();
    } finally {
      stopBeating();
      this.#writer.close();
      changes.off(`stopping:${sessionId}`, check);
      await this.#releaseUnusedPlace();
    }
  }

  interrupt(message: string): void {
    this.#stop.abort(new PromoteError("interrupted", message));
  }

  async #conclude(): Promise<Ending> {
    const { lease, began, starts = 0, stop, summary } = this.#record;
    if (lease) await this.#services.sandboxes.release(lease);
    if (stop) throw stopError(stop, summary.configRef);
    this.#stop.signal.throwIfAborted();
    if (began || starts >= MAX_STARTS) {
      throw new PromoteError("interrupted", "The harness that ran the leaf died.");
    }
    return this.#execute();
  }

  #execute(): Promise<Ending> {
    const { envelope, attachments, earlier, revision, summary, starts = 0 } = this.#record;
    const leaf = { envelope: { ...envelope, ...attachments }, revision, pool: summary.pool };
    const sandboxes = { lease: async () => this.#usePlace() };
    return executeLeaf({ ...this.#services, sandboxes }, leaf, {
      limits: this.#services.settings,
      starts,
      spent: summary.usage,
      earlier,
      keep: true,
      filesTurn: this.#filesTurn,
      signal: this.#stop.signal,
      onStart: (lease, starts) => this.#recordStart(lease, starts),
      beforeFirstRun: () => this.#write({ began: true }),
      // The leaf does not wait for these. While Redis is away they queue up, ahead of its result.
      onEvent: (event) => void this.#write({}, event).catch(() => {}),
      onProgress: (progress) => void this.#recordProgress(progress).catch(() => {}),
      onError: (error) => this.#warn(error),
    });
  }

  /** A leaf gets one place from the line. If it loses that, it returns to the line for another. */
  #usePlace(): Lease {
    const place = this.#place ?? new PromoteError("interrupted", "The leaf has no pod.");
    this.#place = undefined;
    if (place instanceof Error) throw place;
    return place;
  }

  /** Says whether there was one. */
  async #releaseUnusedPlace(): Promise<boolean> {
    const place = this.#place;
    this.#place = undefined;
    if (!place || place instanceof Error) return false;
    await place.release().catch((error) => this.#warn(error));
    return true;
  }

  async #handBack(): Promise<void> {
    const { pod: _, startedAt, ...summary } = this.#record.summary;
    if (startedAt) await this.#write({ summary: { ...summary, status: "queued" } });
    await this.#writer.after(() => this.#services.holds.handBack(this.#sessionId, this.#owner));
  }

  async #recordStart(lease: LeaseRef, starts: number): Promise<void> {
    const { pod } = lease;
    if (starts > 1) {
      await this.#write({}, { type: "notice", message: "Starting again: nothing had run yet." });
    }
    // Redis's clock may be behind that of the replica which accepted the leaf.
    const queuedAt = Date.parse(this.#record.summary.queuedAt);
    const startedAt = new Date(Math.max(this.#takenAt, queuedAt)).toISOString();
    const summary = { ...this.#record.summary, status: "running" as const, pod, startedAt };
    // The budget may refuse this write, so it counts only once it is in.
    await this.#writer.write({ summary, lease, starts }, { type: "started", pod });
    Object.assign(this.#record, { summary, lease, starts });
  }

  #recordProgress({ findings, ...facts }: Progress): Promise<void> {
    const summary = { ...this.#record.summary, ...facts };
    return this.#write({ summary, output: { text: "", findings } });
  }

  #mayRestart({ reason }: Ending): boolean {
    const { began, starts = 0 } = this.#record;
    const isPassing = isOfKind(reason, "lost", "unreachable") || reason === "results_full";
    return isPassing && !began && starts < MAX_STARTS;
  }

  async #end(ending: Ending): Promise<void> {
    const { records, metrics, log } = this.#services;
    const { status, reason, cause, message, text, patch, partialPatch, otherWork, grade } = ending;
    const summary = { ...this.#record.summary, status, reason, cause, message };
    const { findings } = this.#record.output;
    const { outputs: files, kept, notKept } = ending;
    const outputs = files?.map(({ path, data }) => ({ path, bytes: data.length }));
    const output = { text, patch, partialPatch, otherWork, outputs, grade, findings };
    const outputFiles = files && (await pack(files));
    const ended = await this.#writer.after(async () => {
      if (!(await this.#isOwner())) return false;
      await unpinLeaf(this.#services, this.#record);
      return records.end(summary, output, this.#owner, { outputFiles, kept, notKept });
    });
    if (!ended) return;
    metrics.countEnd(summary);
    log.info(summary, "A leaf ended.");
  }

  #write(set: Partial<LeafRecord>, event?: EventBody): Promise<void> {
    Object.assign(this.#record, set);
    return this.#writer.write(set, event);
  }

  /** Also stops the leaf if someone has asked for that. */
  async #isOwner(): Promise<boolean> {
    const { records } = this.#services;
    const { owner, stop } = await records.read(this.#sessionId, "owner", "stop");
    if (stop) this.#stop.abort(stopError(stop, this.#record?.summary.configRef));
    if (owner !== this.#owner) this.interrupt("Another replica has taken the leaf over.");
    return owner === this.#owner;
  }

  #warn(error: unknown): void {
    this.#services.log.warn({ sessionId: this.#sessionId }, messageOf(error));
  }
}
