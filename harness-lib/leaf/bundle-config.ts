import { LRUCache } from "lru-cache";
import { MiB } from "../../core/bundle/limits.ts";
import type { Manifest, PartRef } from "../../core/bundle/manifest.ts";
import { isShared, partOf } from "../../core/bundle/paths.ts";
import type { BundleFile } from "../../core/bundle/tar.ts";
import { PromoteError } from "../../core/error.ts";
import type { Revision } from "../../core/resource/schema.ts";
import type { Store } from "../../core/store/keys.ts";
import { readManifest, readParts } from "../../core/store/read.ts";

/** A bundle as a leaf's prompt needs it. Skills stay in the pods, unless one is an entry. */
export interface BundleConfig {
  digest: string;
  manifest: Manifest;
  /** The context, the prompt fragments and the memory: what never enters a pod's shared cache. */
  privateFiles: BundleFile[];
  /** A file's text from `bodyOffset` on. Its part is fetched and verified on first use. */
  text(file: { path: string; bodyOffset?: number }): Promise<string>;
}

/** Fetches and verifies configurations, and keeps the most recently used. */
export class ConfigResolver {
  readonly #manifests: LRUCache<string, Manifest>;
  readonly #parts: LRUCache<string, BundleFile[], PartRef>;

  constructor(store: Store, { maxBytes = 128 * MiB } = {}) {
    // Without this, an eviction would fail the leaves that wait for the fetch.
    const shared = { ignoreFetchAbort: true };
    this.#manifests = new LRUCache({
      ...shared,
      maxSize: Math.ceil(maxBytes / 4),
      sizeCalculation: (manifest) => JSON.stringify(manifest).length,
      fetchMethod: (manifestDigest) => readManifest(store, manifestDigest),
    });
    this.#parts = new LRUCache({
      ...shared,
      maxSize: Math.ceil((maxBytes * 3) / 4),
      sizeCalculation: (files) => files.reduce((sum, { data }) => sum + data.length + 1024, 1),
      fetchMethod: async (_hash, _stale, { context }) =>
        (await readParts(store, [context])).flatMap((part) => part.files),
    });
  }

  async resolve(revision: Pick<Revision, "digest" | "manifestDigest">): Promise<BundleConfig> {
    const { digest, manifestDigest } = revision;
    const manifest = await naming(digest, this.#manifests.forceFetch(manifestDigest));
    const filesOf = (ref: PartRef) =>
      naming(digest, this.#parts.forceFetch(ref.hash, { context: ref }));
    const privateParts = manifest.parts.filter(({ name }) => !isShared(name));
    return {
      digest,
      manifest,
      privateFiles: (await Promise.all(privateParts.map(filesOf))).flat(),
      async text({ path, bodyOffset = 0 }) {
        const ref = manifest.parts.find(({ name }) => name === partOf(path));
        const file = ref && (await filesOf(ref)).find((each) => each.path === path);
        if (!file) throw new PromoteError("BlobInvalid", `${digest} does not hold ${path}.`);
        return new TextDecoder().decode(file.data.subarray(bodyOffset));
      },
    };
  }
}

async function naming<T>(digest: string, read: Promise<T>): Promise<T> {
  try {
    return await read;
  } catch (error) {
    if (!(error instanceof PromoteError)) throw error;
    throw new PromoteError(error.code, `Cannot load ${digest}. ${error.message}`);
  }
}
