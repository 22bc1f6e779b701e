import { appendFileSync, closeSync, futimesSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf, PromoteError } from "../../core/error.ts";
import { makeIgnoredDir } from "../project.ts";
import type { JournalEvent } from "./events.ts";
import { journalFile, runsDir } from "./runs.ts";
import type { JournalStore } from "./write.ts";

/** A new local run's journal. An event is in the file by the time that `write` returns. */
export class JournalFile implements JournalStore {
  readonly runId: string;
  readonly earlier = [];
  readonly #file: string;
  #fd: number | undefined;

  constructor(root: string, runId: string) {
    this.runId = runId;
    this.#file = journalFile(root, runId);
    this.#writing(() => {
      makeIgnoredDir(runsDir(root));
      mkdirSync(dirname(this.#file));
      this.#fd = openSync(this.#file, "ax", 0o600);
    });
  }

  write(event: JournalEvent): void {
    const fd = this.#fd;
    if (fd !== undefined) this.#writing(() => appendFileSync(fd, `${JSON.stringify(event)}\n`));
  }

  async stored(): Promise<void> {}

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
