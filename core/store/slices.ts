import { LRUCache } from "lru-cache";
import type { PartRef } from "../bundle/manifest.ts";
import { digestOf } from "../digest.ts";
import type { Streamed } from "../sandbox/channel.ts";
import type { Store } from "./keys.ts";
import { corruptPart } from "./read.ts";
import { readSlice, readSlices, SLICE_BYTES } from "./read-slices.ts";

/** The stored bytes of a part that has verified, by the hash of each slice. */
export interface Slices {
  hashes: string[];
  bytes: number;
}

/** Reads a part's stored bytes, and says whether they are still those that verified. */
export async function hasSlices(store: Store, ref: PartRef, { hashes }: Slices): Promise<boolean> {
  let index = 0;
  for await (const slice of readSlices(store, ref)) {
    if (digestOf(slice) !== hashes[index++]) return false;
  }
  return index === hashes.length;
}

/** Gives out verified parts. The pods of a pool ask for a slice at about one time, and share its read. */
export class SliceCache {
  readonly #slices: LRUCache<string, Buffer, { ref: PartRef; index: number }>;

  constructor(store: Store, maxBytes: number) {
    this.#slices = new LRUCache({
      maxSize: maxBytes,
      sizeCalculation: (slice) => slice.length + 256,
      // Without this, an eviction would fail those that wait for the read.
      ignoreFetchAbort: true,
      async fetchMethod(hash, _stale, { context: { ref, index } }) {
        const slice = await readSlice(store, ref, index);
        if (digestOf(slice) !== hash) throw corruptPart(store, ref);
        return slice;
      },
    });
  }

  add(hash: string, slice: Buffer): void {
    // A small reply is a view of all that arrived with it.
    this.#slices.set(hash, slice.length < SLICE_BYTES ? Buffer.from(slice) : slice);
  }

  /** Never yields a byte that has not verified. It throws if Redis has other bytes by then. */
  stream(ref: PartRef, { hashes, bytes }: Slices): Streamed {
    const slices = this.#slices;
    return {
      length: bytes,
      async *chunks() {
        for (const [index, hash] of hashes.entries()) {
          yield await slices.forceFetch(hash, { context: { ref, index } });
        }
      },
    };
  }
}
