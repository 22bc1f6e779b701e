import { randomBytes } from "node:crypto";
import { appendFileSync, closeSync, futimesSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf, PromoteError } from "../../core/error.ts";
import { makeIgnoredDir } from "../project.ts";
import { type Fields, JOURNAL_VERSION, type JournalEvent, type NewEvent } from "./events.ts";
import { journalFile, runsDir } from "./runs.ts";
import { applyEvent, initialState, type RunState } from "./state.ts";

export type Observer = (event: JournalEvent, run: RunState) => void;

/** A new run's journal. Each event is in the file before the engine acts on it. */
export class Journal {
  readonly state: RunState;
  readonly #file: string;
  readonly #observe: Observer;
  #fd: number | undefined;

  constructor(
    root: string,
    run: Omit<Fields<"run.start">, "version" | "runId" | "pid">,
    observe: Observer,
  ) {
    const start = { version: JOURNAL_VERSION, runId: newRunId(), ...run, pid: process.pid };
    this.state = initialState(start, Date.now());
    this.#file = journalFile(root, start.runId);
    this.#observe = observe;
    this.#writing(() => {
      makeIgnoredDir(runsDir(root));
      mkdirSync(dirname(this.#file));
      this.#fd = openSync(this.#file, "ax", 0o600);
    });
    this.append({ type: "run.start", ...start });
  }

  append(fields: NewEvent): void {
    const fd = this.#fd;
    // A script's timers can outlast its run.
    if (fd === undefined) return;
    const event = { at: Date.now(), ...fields };
    this.#writing(() => appendFileSync(fd, `${JSON.stringify(event)}\n`));
    applyEvent(this.state, event);
    this.#observe(event, this.state);
  }

  /** Readers tell a live run from a dead one with a reused process id by the file's time. */
  heartbeat(): void {
    if (this.#fd !== undefined) futimesSync(this.#fd, new Date(), new Date());
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #writing(write: () => void): void {
    try {
      write();
    } catch (error) {
      // Whatever followed half a line would make the file unreadable.
      this.close();
      throw new PromoteError("unwritable_file", `Cannot write ${this.#file}: ${messageOf(error)}`, {
        hint: "Check the folder's permissions and the free space.",
      });
    }
  }
}

/** Such as 20270102-154500-9f3a1c, in UTC. */
function newRunId(): string {
  const time = new Date().toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
  return `${time}-${randomBytes(3).toString("hex")}`;
}
