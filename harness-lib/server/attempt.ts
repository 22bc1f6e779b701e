import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { hasReason, messageOf, PromoteError } from "../../core/error.ts";
import type { EventBody } from "../../core/leaf/result.ts";
import { throughOutage } from "../../core/outage.ts";
import { isOfKind } from "../../core/reasons/index.ts";
import { pack } from "../files/archive.ts";
import { executeLeaf, MAX_STARTS } from "../leaf/execute.ts";
import type { Progress } from "../leaf/recorder.ts";
import { endingFor, type Outcome } from "../leaf/run.ts";
import { heartbeat } from "../pool/heartbeat.ts";
import type { LeaseRef } from "../pool/lease.ts";
import { RecordWriter } from "./record-writer.ts";
import type { LeafRecord } from "./records.ts";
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
] as const;

const ROOM_POLL_MS = 1000;

type Ending = Omit<Outcome, keyof Progress> & Pick<Progress, "grade">;

/** One replica's turn at a leaf: from taking it over, through any clean-up, to its result. */
export class Attempt {
  readonly #services: Services;
  readonly #sessionId: string;
  readonly #owner = randomUUID();
  readonly #stop = new AbortController();
  readonly #writer: RecordWriter;
  #record!: LeafRecord;
  #hasPod = false;
  #onWaiting?: () => void;

  constructor(services: Services, sessionId: string) {
    this.#services = services;
    this.#sessionId = sessionId;
    this.#writer = new RecordWriter(services.records, sessionId, this.#owner);
  }

  /** If this returns or throws while the leaf is open, the leaf goes to the queue again. */
  async run(): Promise<void> {
    const { records, holds, changes, settings } = this.#services;
    const sessionId = this.#sessionId;
    if (!(await holds.take(sessionId, this.#owner))) return;
    this.#record = (await records.read(sessionId, ...FIELDS)) as LeafRecord;
    const check = () => void this.#isOwner().catch(() => {});
    changes.on(`leaf:${sessionId}`, check);
    const stopBeating = heartbeat(
      settings.leaseSeconds * 1000,
      async () => (await this.#isOwner()) && holds.renew(sessionId, this.#owner),
      () => this.interrupt("The harness lost its hold on the leaf."),
    );
    try {
      const ending = await this.#conclude().catch(endingFor);
      if (!this.#mayRestart(ending)) return await this.#end(ending);
    } finally {
      stopBeating();
      this.#writer.close();
      changes.off(`leaf:${sessionId}`, check);
    }
    await holds.handBack(sessionId, this.#owner);
  }

  /** Gives the leaf up if it has no pod, or once it has to wait for one. */
  interruptIfWaiting(message: string): void {
    this.#onWaiting = () => this.interrupt(message);
    if (!this.#hasPod) this.#onWaiting();
  }

  interrupt(message: string): void {
    this.#stop.abort(new PromoteError("interrupted", message));
  }

  async #conclude(): Promise<Ending> {
    const { lease, began, starts = 0 } = this.#record;
    if (lease) await this.#services.sandboxes.release(lease);
    await this.#isOwner();
    this.#stop.signal.throwIfAborted();
    if (began || starts >= MAX_STARTS) {
      throw new PromoteError("interrupted", "The harness that ran the leaf died.");
    }
    for (;;) {
      try {
        return await this.#execute();
      } catch (error) {
        if (!hasReason(error, "results_full")) throw error;
        await this.#waitForRoom();
      }
    }
  }

  #execute(): Promise<Ending> {
    const { envelope, attachments, earlier, revision, summary, starts = 0 } = this.#record;
    const leaf = { envelope: { ...envelope, ...attachments }, revision, pool: summary.pool };
    return executeLeaf(this.#services, leaf, {
      limits: this.#services.settings,
      starts,
      spent: summary.usage,
      earlier,
      keep: true,
      signal: this.#stop.signal,
      onStart: (lease, starts) => this.#recordStart(lease, starts),
      onRestart: () => this.#notePodLeft(),
      beforeFirstRun: () => this.#write({ began: true }),
      // The leaf does not wait for these. While Redis is away they queue up, ahead of its result.
      onEvent: (event) => void this.#write({}, event).catch(() => {}),
      onProgress: (progress) => void this.#recordProgress(progress).catch(() => {}),
      onError: (error) => this.#warn(error),
    });
  }

  #notePodLeft(): void {
    this.#hasPod = false;
    this.#onWaiting?.();
  }

  /** The leaf has given its pod back, and is still queued. */
  async #waitForRoom(): Promise<void> {
    const { signal } = this.#stop;
    const mayStart = () => this.#services.records.mayStart(this.#sessionId);
    this.#notePodLeft();
    const message = "Results fill their share of Redis. The leaf waits for room.";
    await this.#write({}, { type: "notice", message });
    while (!(await throughOutage(mayStart, { signal }))) {
      await sleep(ROOM_POLL_MS, undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }

  async #recordStart(lease: LeaseRef, starts: number): Promise<void> {
    const { pod } = lease;
    this.#hasPod = true;
    if (starts > 1) {
      await this.#write({}, { type: "notice", message: "Starting again: nothing had run yet." });
    }
    const startedAt = new Date().toISOString();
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
    return isOfKind(reason, "lost", "unreachable") && !began && starts < MAX_STARTS;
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
    if (stop) this.#stop.abort(stopError(stop, this.#record.summary.configRef));
    if (owner !== this.#owner) this.interrupt("Another replica has taken the leaf over.");
    return owner === this.#owner;
  }

  #warn(error: unknown): void {
    this.#services.log.warn({ sessionId: this.#sessionId }, messageOf(error));
  }
}
