import { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { pMapIterable } from "p-map";
import { GZIP_OPTIONS, GZIPPED_TAR_END } from "./gzip.ts";
import type { Bundle, Part } from "./pack.ts";

/** Each write to zlib is a trip to the thread pool, which a tar header alone is not worth. */
const WRITE_BYTES = 256 * 1024;
const PARTS_AT_ONCE = 4;

/** A part as one gzip member, in pieces. Its uncompressed bytes are never all in memory. */
export async function compressPart(part: Part): Promise<Buffer[]> {
  const pieces: Buffer[] = [];
  const collect = new Writable({
    write(piece: Buffer, _encoding, done) {
      pieces.push(piece);
      done();
    },
  });
  await pipeline(joinSmallPieces(part), createGzip(GZIP_OPTIONS), collect);
  return pieces;
}

/** The whole bundle as one .tar.gz, in pieces. */
export async function* archiveOf(bundle: Bundle): AsyncGenerator<Buffer> {
  const members = pMapIterable(bundle.parts, compressPart, { concurrency: PARTS_AT_ONCE });
  for await (const pieces of members) yield* pieces;
  yield GZIPPED_TAR_END;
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
