import { MiB } from "../bundle/limits.ts";
import type { PartRef } from "../bundle/manifest.ts";
import { hasReason, PromoteError } from "../error.ts";
import { partKey, type Store } from "./keys.ts";
import { fromStore } from "./redis.ts";

// A stored part is read in slices, so that neither the reader nor Redis's buffers hold a large one whole.

export const SLICE_BYTES = MiB;

/** The stored bytes of a part, unverified. */
export async function* readSlices(store: Store, ref: PartRef): AsyncGenerator<Buffer> {
  for (let index = 0; ; index++) {
    const slice = await readSlice(store, ref, index);
    if (slice.length > 0) yield slice;
    if (slice.length !== SLICE_BYTES) return;
  }
}

export async function readSlice(store: Store, ref: PartRef, index: number): Promise<Buffer> {
  const { redis } = store;
  const key = partKey(store, ref.hash);
  const start = index * SLICE_BYTES;
  const slice = await fromStore(redis.getrangeBuffer(key, start, start + SLICE_BYTES - 1)).catch(
    (error) => {
      // A pusher's user that was set up for 0.2.0 may run only GET, and gets one long slice.
      if (!hasReason(error, "store_denied")) throw error;
    },
  );
  if (slice && (slice.length > 0 || index > 0)) return slice;
  // GETRANGE does not tell an empty value from none.
  const whole = await fromStore(redis.getBuffer(key));
  if (!whole) throw new PromoteError("BlobMissing", `Redis does not hold the part ${ref.name}.`);
  return whole.subarray(start);
}
