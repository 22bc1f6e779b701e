import { indexKey, partKey, type Store } from "../core/store/keys.ts";
import { isIdle, reinstate, retireUnlessPinned } from "../core/store/pins.ts";
import { purgeBundle } from "../core/store/purge.ts";
import { CorruptError } from "../core/store/read.ts";
import { fromStore } from "../core/store/redis.ts";
import { renew } from "../core/store/upload.ts";
import { blobReader } from "./revisions/blob-reader.ts";
import { readMemory } from "./store/memory.ts";
import type { BlobStore } from "./world.ts";

export function liveStore(store: Store): BlobStore {
  const readBlob = blobReader(store);
  let evictionPolicy: string | undefined;

  async function readEvictionPolicy(): Promise<void> {
    const memory = await readMemory(store);
    if (memory) evictionPolicy = memory.evictionPolicy;
  }

  return {
    async read(digest) {
      try {
        const bundle = await readBlob(digest);
        const hashes = [bundle.manifestDigest, ...bundle.manifest.parts.map((part) => part.hash)];
        const keys = [indexKey(store, digest), ...hashes.map((hash) => partKey(store, hash))];
        await Promise.all([renew(store, keys), readEvictionPolicy()]);
        return bundle;
      } catch (error) {
        // A push only asks whether a key exists, so a wrong value must go.
        if (error instanceof CorruptError) await fromStore(store.redis.del(error.keys));
        throw error;
      }
    },
    get evictionPolicy() {
      return evictionPolicy;
    },
    purge: (digest) => purgeBundle(store, digest),
    isIdle: (placement, idleMs) => isIdle(store, placement, idleMs),
    retireUnlessPinned: (placement) => retireUnlessPinned(store, placement),
    reinstate: (placements) => reinstate(store, placements),
  };
}
