import { hasKind } from "../error.ts";
import { holdKey, indexKey, partKey, type Store, scanKeys } from "./keys.ts";
import { readManifest } from "./read.ts";
import { fromStore } from "./redis.ts";

/** Erases a bundle's index, and those of its parts that no other stored bundle has. */
export async function purgeBundle(store: Store, digest: string): Promise<void> {
  const index = indexKey(store, digest);
  const doomed = new Set(await partsUnder(store, index));
  if (doomed.size === 0) return;
  // Not only what resources name: a blob may be waiting for its resource.
  for (const other of await scanKeys(store, indexKey(store, "sha256:*"))) {
    if (other !== index) for (const hash of await partsUnder(store, other)) doomed.delete(hash);
  }
  const parts = [...doomed].map((hash) => partKey(store, hash));
  await fromStore(store.redis.del([index, holdKey(store, digest), ...parts]));
}

async function partsUnder(store: Store, index: string): Promise<string[]> {
  const manifestDigest = await fromStore(store.redis.get(index));
  if (!manifestDigest) return [];
  const manifest = await readManifest(store, manifestDigest).catch((error) => {
    if (!hasKind(error, "blob_lost", "blob_unusable")) throw error;
  });
  return [manifestDigest, ...(manifest?.parts ?? []).map((part) => part.hash)];
}
