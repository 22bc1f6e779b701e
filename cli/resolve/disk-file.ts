import { closeSync, fstatSync, openSync, readFileSync, readSync, type Stats } from "node:fs";
import { LIMITS, MiB } from "../../core/bundle/limits.ts";
import type { BundleFile } from "../../core/bundle/tar.ts";
import { digestOf } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { remembered } from "../preflight/result-cache.ts";
import { reading, unreadable } from "./disk.ts";

/**
 * A second edit within one tick of the file system's clock leaves a file's times as they are. This
 * is many ticks, and allows for a file server whose clock is a little behind.
 */
const SETTLED_MS = 3000;
const PIECE_BYTES = MiB;
/** How much of what it has read a build keeps in memory unasked. The rest is read again. */
const HELD_BYTES = 32 * MiB;

export interface SourceFile extends BundleFile {
  /** Where it is on this machine. */
  origin: string;
  /** Whether it is the user's own, as opposed to the repository's. */
  personal: boolean;
}

interface Place extends Pick<SourceFile, "origin" | "path" | "personal"> {
  /** Whether it is executable even without a `#!` line. */
  hasMode: boolean;
}

/** Opens the files of one build. It reuses those of an earlier build that have not been touched. */
export function fileOpener(earlier: SourceFile[]): (place: Place, stats: Stats) => DiskFile {
  const known = new Map(earlier.map((file) => [file.path, file]));
  let room = HELD_BYTES;
  const takeRoom = (bytes: number) => {
    const fits = bytes <= room;
    if (fits) room -= bytes;
    return fits;
  };
  return (place, stats) => {
    const file = known.get(place.path);
    const isReusable = file instanceof DiskFile && file.isAsOpened(place, stats);
    if (!isReusable) return new DiskFile(place, stats, takeRoom);
    // Whoever builds twice will build again.
    if (takeRoom(file.size)) file.hold();
    return file;
  };
}

/**
 * A file as it was when it was opened. If an earlier build saw the same stamp, its hash is known and
 * it is not read until its bytes are needed. Any read gives those very bytes, or throws.
 */
export class DiskFile implements SourceFile {
  readonly origin: string;
  readonly path: string;
  readonly personal: boolean;
  readonly executable: boolean;
  readonly size: number;
  /** Of its bytes alone. */
  readonly hash: string;
  /** Reads the file, and holds it from then on. What goes through all files uses `peek` or `pieces`. */
  declare readonly data: Buffer;
  /** Absent if an edit might leave the stamp as it is. */
  readonly #stamp?: string;
  readonly #place: Place;
  readonly #takeRoom: (bytes: number) => boolean;
  #held?: Buffer;

  constructor(place: Place, stats: Stats, takeRoom: (bytes: number) => boolean) {
    this.origin = place.origin;
    this.path = place.path;
    this.personal = place.personal;
    this.#place = place;
    this.#takeRoom = takeRoom;
    this.#stamp = isSettled(stats) ? stampOf(stats) : undefined;
    const look = () => {
      const bytes = this.#offer(
        this.#read(stats.size > HELD_BYTES ? readIntoShared : readFileSync),
      );
      return [digestOf(bytes), bytes.length, bytes.toString("latin1", 0, 2) === "#!"] as const;
    };
    const [hash, size, hasShebang] = this.#stamp
      ? remembered(`file ${this.#stamp} ${this.origin}`, look)
      : look();
    this.hash = hash;
    this.size = size;
    this.executable = hasShebang || place.hasMode;
    // As an own property, it is part of a copy such as `{ ...file, path }`.
    Object.defineProperty(this, "data", { enumerable: true, get: this.hold });
  }

  isAsOpened(place: Place, stats: Stats): boolean {
    const { origin, personal, hasMode } = this.#place;
    const isSamePlace = place.origin === origin && place.personal === personal;
    return isSamePlace && place.hasMode === hasMode && stampOf(stats) === this.#stamp;
  }

  hold(): Buffer {
    this.#held ??= this.#readAgain(readFileSync);
    return this.#held;
  }

  /** The bytes, for a look that ends before another file is opened or read. */
  peek(): Buffer {
    const read = this.size > HELD_BYTES ? readIntoShared : readFileSync;
    return this.#held ?? this.#offer(this.#readAgain(read));
  }

  /** With `scratch`, each piece overwrites the one before. */
  *pieces(scratch?: Buffer): Generator<Buffer> {
    if (this.#held || !this.#stamp) return yield this.#held ?? this.#readAgain(readFileSync);
    const fd = this.#open();
    try {
      for (let left = this.size; left > 0; ) {
        const buffer = scratch ?? Buffer.allocUnsafe(Math.min(left, PIECE_BYTES));
        const length = reading(this.origin, () => readSync(fd, buffer));
        this.#refuseIfTouched(fd);
        if (length === 0 || length > left) throw this.#changed();
        left -= length;
        yield buffer.subarray(0, length);
      }
    } finally {
      closeSync(fd);
    }
  }

  #offer(bytes: Buffer): Buffer {
    if (bytes.buffer !== shared?.deref()?.buffer && this.#takeRoom(bytes.length))
      this.#held = bytes;
    return bytes;
  }

  #readAgain(read: (fd: number) => Buffer): Buffer {
    const bytes = this.#read(read);
    if (!this.#stamp && digestOf(bytes) !== this.hash) throw this.#changed();
    return bytes;
  }

  #read(read: (fd: number) => Buffer): Buffer {
    const fd = this.#open();
    try {
      const bytes = reading(this.origin, () => read(fd));
      if (this.#stamp) this.#refuseIfTouched(fd);
      return bytes;
    } finally {
      closeSync(fd);
    }
  }

  #open(): number {
    try {
      return openSync(this.origin, "r");
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") throw this.#changed();
      throw unreadable(this.origin, error);
    }
  }

  /** A write sets the times before it changes a byte, so this vouches for what was read before it. */
  #refuseIfTouched(fd: number): void {
    if (stampOf(fstatSync(fd)) !== this.#stamp) throw this.#changed();
  }

  #changed(): PromoteError {
    return new PromoteError("file_changed", `${this.origin} changed while it was being promoted.`);
  }
}

/** Garbage is collected so late that several large files would be in memory at once. */
let shared: WeakRef<Buffer> | undefined;

function readIntoShared(fd: number): Buffer {
  const buffer = shared?.deref() ?? Buffer.allocUnsafeSlow(LIMITS.fileBytes);
  shared = new WeakRef(buffer);
  for (let length = 0; ; ) {
    const more = readSync(fd, buffer, length, buffer.length - length, null);
    if (more === 0) return buffer.subarray(0, length);
    length += more;
  }
}

/** Every write, rename and change of mode sets ctime, and unlike mtime it cannot be set back. */
function stampOf({ dev, ino, size, mode, mtimeMs, ctimeMs }: Stats): string {
  return `${dev} ${ino} ${size} ${mode} ${mtimeMs} ${ctimeMs}`;
}

/** File systems that keep no fraction of a millisecond, such as FAT and sshfs, keep no true ctime. */
function isSettled({ mtimeMs, ctimeMs }: Stats): boolean {
  return !Number.isInteger(ctimeMs) && Date.now() - Math.max(mtimeMs, ctimeMs) > SETTLED_MS;
}
