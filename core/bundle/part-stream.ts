import { Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { PromoteError } from "../error.ts";
import { MiB } from "./limits.ts";
import { decodeEntryHeader, type EntryHeader, padding, refuseEntry } from "./tar.ts";

/** A header, with the extended header that the longest path needs before it. */
const MAX_HEADER_BYTES = 4096;
const ZLIB_MIN_CHUNK_BYTES = 64;
const NOTHING = Buffer.alloc(0);

/** The bytes are not wholly gzip, or expand past their stated size. */
export class InflateError extends Error {}

/** Inflates a stored part a little at a time. A PromoteError of `gzipped` passes through. */
export async function* inflateStream(
  gzipped: AsyncIterable<Buffer> | Buffer[],
  maxBytes: number,
): AsyncGenerator<Buffer> {
  // Each chunk is a view of a buffer of this size, which a caller that keeps it keeps too.
  const chunkSize = Math.max(ZLIB_MIN_CHUNK_BYTES, Math.min(maxBytes + 1, MiB));
  const gunzip = createGunzip({ chunkSize });
  let unread = 0;
  let isAtEnd = false;
  async function* counted() {
    for await (const chunk of gzipped) {
      unread += chunk.length;
      yield chunk;
    }
    isAtEnd = true;
  }
  const source = Readable.from(counted(), { highWaterMark: 1 });
  source.on("error", (error) => gunzip.destroy(error)).pipe(gunzip);
  let bytes = 0;
  try {
    for await (const chunk of gunzip) {
      bytes += chunk.length;
      if (bytes > maxBytes) break;
      yield chunk;
    }
  } catch (error) {
    throw error instanceof PromoteError ? error : new InflateError(String(error));
  } finally {
    source.destroy();
  }
  unread -= gunzip.bytesWritten;
  // zlib ignores trailing bytes, but they would reach a pod, whose gzip might not.
  if (bytes > maxBytes || unread > 0 || !isAtEnd) throw new InflateError("It has bytes to spare.");
}

/** Some bytes of one entry. Each entry has one header, then any number of the other two. */
export interface Piece {
  entry: EntryHeader;
  kind: "header" | "data" | "padding";
  bytes: Buffer;
}

/** Cuts a part into entries as its bytes arrive. It accepts exactly what `decodeEntries` accepts. */
export class EntrySplitter {
  /** Too few bytes to be sure that they hold the next header. */
  #pending: Buffer = NOTHING;
  #current?: { entry: EntryHeader; dataLeft: number; paddingLeft: number };

  /** The path of the entry that has begun and not yet ended. */
  get openPath(): string | undefined {
    return this.#current?.entry.path;
  }

  push(chunk: Buffer): Generator<Piece> {
    const bytes = this.#pending.length > 0 ? Buffer.concat([this.#pending, chunk]) : chunk;
    return this.#split(bytes, MAX_HEADER_BYTES);
  }

  *end(): Generator<Piece> {
    yield* this.#split(this.#pending, 1);
    if (this.#current) refuseEntry(this.#current.entry.path);
  }

  *#split(bytes: Buffer, minHeaderBytes: number): Generator<Piece> {
    let rest = bytes;
    while (rest.length >= (this.#current ? 1 : minHeaderBytes)) {
      const piece = this.#next(rest);
      rest = rest.subarray(piece.bytes.length);
      if (this.#current?.dataLeft === 0 && this.#current.paddingLeft === 0)
        this.#current = undefined;
      yield piece;
    }
    this.#pending = rest;
  }

  #next(rest: Buffer): Piece {
    const current = this.#current;
    if (!current) {
      const { dataStart, ...entry } = decodeEntryHeader(rest, 0);
      this.#current = { entry, dataLeft: entry.size, paddingLeft: padding(entry.size).length };
      return { entry, kind: "header", bytes: rest.subarray(0, dataStart) };
    }
    const { entry } = current;
    if (current.dataLeft > 0) {
      const bytes = rest.subarray(0, current.dataLeft);
      current.dataLeft -= bytes.length;
      return { entry, kind: "data", bytes };
    }
    const bytes = rest.subarray(0, current.paddingLeft);
    if (!bytes.equals(padding(entry.size).subarray(0, bytes.length))) refuseEntry(entry.path);
    current.paddingLeft -= bytes.length;
    return { entry, kind: "padding", bytes };
  }
}
