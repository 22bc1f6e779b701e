import { pipeline, Readable } from "node:stream";
import { createGzip } from "node:zlib";
import { pMapIterable } from "p-map";
import { GZIP_OPTIONS, GZIPPED_TAR_END } from "./gzip.ts";
import { MiB } from "./limits.ts";
import type { Bundle, Part } from "./pack.ts";

/** Each write to zlib is a trip to the thread pool, which a tar header alone is not worth. */
const WRITE_BYTES = 256 * 1024;
const PARTS_AT_ONCE = 8;
/** Many parts up to this size may be in memory at once. */
export const SMALL_PART_BYTES = 4 * MiB;

/** A part as one gzip member. */
export interface Compressed {
  length: number;
  /** A function, if they were too many to hold. It compresses the part again. */
  pieces: Buffer[] | (() => AsyncIterable<Buffer>);
}

export async function compressPart(part: Part, maxHeldBytes = Infinity): Promise<Compressed> {
  let held: Buffer[] | undefined = [];
  let length = 0;
  for await (const piece of gzipped(part)) {
    length += piece.length;
    if (length > maxHeldBytes) held = undefined;
    held?.push(piece);
  }
  return { length, pieces: held ?? (() => gzipped(part)) };
}

/** The whole bundle as one .tar.gz, in pieces. */
export async function* archiveOf(bundle: Bundle): AsyncGenerator<Buffer> {
  const ahead = async (part: Part) =>
    part.size <= SMALL_PART_BYTES ? (await compressPart(part)).pieces : () => gzipped(part);
  for await (const pieces of pMapIterable(bundle.parts, ahead, { concurrency: PARTS_AT_ONCE })) {
    yield* Array.isArray(pieces) ? pieces : pieces();
  }
  yield GZIPPED_TAR_END;
}

function gzipped(part: Part): AsyncIterable<Buffer> {
  const source = Readable.from(joinSmallPieces(part), { highWaterMark: 2 });
  // An error reaches whoever reads the result.
  return pipeline(source, createGzip(GZIP_OPTIONS), () => {});
}

async function* joinSmallPieces(part: Part): AsyncGenerator<Buffer> {
  let waiting: Buffer[] = [];
  let length = 0;
  for await (const piece of part.read()) {
    if (waiting.length > 0 && length + piece.length > WRITE_BYTES) {
      yield Buffer.concat(waiting);
      waiting = [];
      length = 0;
    }
    if (piece.length > WRITE_BYTES) {
      yield piece;
    } else {
      waiting.push(piece);
      length += piece.length;
    }
  }
  yield Buffer.concat(waiting);
}
