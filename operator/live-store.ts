import { digestSchema } from "../core/digest.ts";
import type { Store } from "../core/store/keys.ts";
import { isIdle, reinstate, retireUnlessPinned } from "../core/store/pins.ts";
import { purgeBundle } from "../core/store/purge.ts";
import { CorruptError } from "../core/store/read.ts";
import { fromStore } from "../core/store/redis.ts";
import { uploadBundle } from "../core/store/upload.ts";
import { BlobReader } from "./revisions/blob-reader.ts";
import { readMemory } from "./store/memory.ts";
import type { BlobStore } from "./world.ts";

export interface LiveStore extends BlobStore {
  /** Starts to verify a digest that was just pushed, while its resource is still on the way. */
  readAhead(digest: string): void;
}

export function liveStore(store: Store): LiveStore {
  const reader = new BlobReader(store);
  let isReadingAhead = false;
  let evictionPolicy: string | undefined;

  async function readEvictionPolicy(): Promise<void> {
    const memory = await readMemory(store);
    if (memory) evictionPolicy = memory.evictionPolicy;
  }

  return {
    async read(digest, since = Date.now()) {
      try {
        const [bundle] = await Promise.all([reader.read(digest, since), readEvictionPolicy()]);
        return bundle;
      } catch (error) {
        // A push only asks whether a key exists, so a wrong value must go.
        if (error instanceof CorruptError) await fromStore(store.redis.del(error.keys));
        throw error;
      }
    },
    readAhead(digest) {
      // One at a time, so that pushes which no resource follows cannot hold up those that one does.
      if (isReadingAhead || !digestSchema.safeParse(digest).success) return;
      isReadingAhead = true;
      const done = () => {
        isReadingAhead = false;
      };
      // The read for the resource finds any fault again, and reports it.
      reader.read(digest, 0).then(done, done);
    },
    get evictionPolicy() {
      return evictionPolicy;
    },
    write: (bundle) => uploadBundle(store, bundle),
    purge: (digest) => purgeBundle(store, digest),
    isIdle: (placement, idleMs) => isIdle(store, placement, idleMs),
    retireUnlessPinned: (placement) => retireUnlessPinned(store, placement),
    reinstate: (placements) => reinstate(store, placements),
  };
}
