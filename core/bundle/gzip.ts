import { promisify } from "node:util";
import { type Gunzip, gunzip, gzip, gzipSync } from "node:zlib";
import { MiB } from "./limits.ts";
import { TAR_END } from "./tar.ts";

const CHUNK_SIZE = 256 * 1024;

/** The last gzip member of every archive. */
export const GZIPPED_TAR_END = gzipSync(TAR_END);

/** Level 6 takes over twice as long, to save about a tenth. */
export const GZIP_OPTIONS = { level: 1, chunkSize: CHUNK_SIZE };

/** Runs on the thread pool. */
export function deflatePart(raw: Buffer): Promise<Buffer> {
  return promisify(gzip)(raw, GZIP_OPTIONS);
}

/** Gives nothing if the bytes are not wholly gzip, or expand past `maxBytes`. */
export async function inflatePart(gzipped: Buffer, maxBytes: number): Promise<Buffer | undefined> {
  // Joining the chunks of a large part would take its memory twice.
  const chunkSize = maxBytes > 32 * MiB ? maxBytes + 1 : CHUNK_SIZE;
  const options = { maxOutputLength: maxBytes, chunkSize, info: true };
  try {
    const result: unknown = await promisify(gunzip)(gzipped, options);
    const { buffer, engine } = result as { buffer: Buffer; engine: Gunzip };
    // zlib ignores trailing bytes, but they would reach a pod, whose gzip might not.
    return engine.bytesWritten === gzipped.length ? buffer : undefined;
  } catch {
    return undefined;
  }
}
