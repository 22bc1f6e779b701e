import { existsSync, type FSWatcher, watch } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { messageOf, PromoteError } from "../../core/error.ts";
import { type Footprint, isWithin } from "../resolve/disk.ts";

const POLL_MS = 2000;

/**
 * Watches exactly what a build looked at. Folders are watched, not files, since editors save by
 * renaming; and none recursively, since a project can hold a million files that do not matter.
 */
export class FileWatcher {
  readonly #onChange: () => void;
  readonly #watchers = new Map<string, FSWatcher>();
  #paths = new Set<string>();
  #listed = new Set<string>();
  #isOutdated: Footprint["isOutdated"];
  #timer?: NodeJS.Timeout;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** Says whether it began to watch a folder, in which a change may then have been missed. */
  follow({ paths, listed, isOutdated }: Footprint): boolean {
    this.#isOutdated = isOutdated;
    if (!this.#timer) this.#poll(POLL_MS);
    this.#listed = listed;
    // What does not exist yet first shows as the creation of a folder above it.
    this.#paths = new Set();
    for (const path of paths) {
      for (let at = resolve(path); !this.#paths.has(at); at = dirname(at)) this.#paths.add(at);
    }
    const dirs = new Set([...listed, ...[...this.#paths].map((path) => dirname(path))]);
    for (const dir of this.#watchers.keys()) if (!dirs.has(dir)) this.#stop(dir);
    return (
      [...dirs].filter((dir) => !this.#watchers.has(dir) && existsSync(dir) && this.#start(dir))
        .length > 0
    );
  }

  close(): void {
    clearTimeout(this.#timer);
    for (const dir of this.#watchers.keys()) this.#stop(dir);
  }

  /** In a large repository it looks less often, so that looking takes at most 2% of the time. */
  #poll(delayMs: number): void {
    this.#timer = setTimeout(() => {
      const startedAt = performance.now();
      if (this.#isOutdated?.()) this.#onChange();
      this.#poll(Math.max(POLL_MS, 50 * (performance.now() - startedAt)));
    }, delayMs);
  }

  #start(dir: string): boolean {
    try {
      const watcher = watch(dir, (_, name) => this.#notice(dir, name));
      this.#watchers.set(
        dir,
        watcher.on("error", () => this.#notice(dir, null)),
      );
      return true;
    } catch (error) {
      // A folder above the project may be closed to us, and one below may just have gone.
      if (/^(EACCES|EPERM|ENOENT)$/.test((error as NodeJS.ErrnoException).code ?? "")) return false;
      throw new PromoteError("watch_failed", `Cannot watch ${dir}: ${messageOf(error)}`);
    }
  }

  #notice(dir: string, name: string | null): void {
    // A watch follows the folder, not its path. If that was moved or replaced, watch it anew.
    const path = name === null || name === basename(dir) ? dir : join(dir, name);
    if (!this.#listed.has(dir) && !this.#paths.has(path)) return;
    for (const watched of this.#watchers.keys()) if (isWithin(path, watched)) this.#stop(watched);
    this.#onChange();
  }

  #stop(dir: string): void {
    this.#watchers.get(dir)?.close();
    this.#watchers.delete(dir);
  }
}
