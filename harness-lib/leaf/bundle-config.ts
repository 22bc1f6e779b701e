import { LRUCache } from "lru-cache";
import { MiB } from "../../core/bundle/limits.ts";
import type { Manifest, PartRef } from "../../core/bundle/manifest.ts";
import { isEvalPath, isShared, partOf } from "../../core/bundle/paths.ts";
import type { BundleFile } from "../../core/bundle/tar.ts";
import { PromoteError } from "../../core/error.ts";
import type { Revision } from "../../core/resource/schema.ts";
import type { Store } from "../../core/store/keys.ts";
import { readManifest, readParts } from "../../core/store/read.ts";
import { type Resources, throughRefill } from "./await-refill.ts";

/** A bundle as a leaf's prompt needs it. Skills stay in the pods, unless one is an entry. */
export interface BundleConfig {
  digest: string;
  manifest: Manifest;
  /** The context, the prompt fragments and the memory: what never enters a pod's shared cache. */
  privateFiles: BundleFile[];
  /** Every file of a part that is not shared, such as an eval case's. */
  part(name: string): Promise<BundleFile[]>;
  /** A file's text from `bodyOffset` on. Its part is fetched and verified on first use. */
  text(file: { path: string; bodyOffset?: number }): Promise<string>;
  /** The same for a file's bytes, if the bundle has the file. */
  find(path: string): Promise<Buffer | undefined>;
}

const KEEP_WHOLE_BYTES = 4 * MiB;

/** Fetches and verifies configurations, and keeps the most recently used. */
export class ConfigResolver {
  readonly #manifests: LRUCache<string, Manifest>;
  readonly #parts: LRUCache<string, BundleFile[], { ref: PartRef; only?: string }>;

  readonly #store: Store;
  readonly #resources: Resources;

  /** Given the `resources`, it waits for a bundle that Redis has lost and a registry has. */
  constructor(store: Store, { maxBytes = 128 * MiB, resources = new Map() as Resources } = {}) {
    this.#store = store;
    this.#resources = resources;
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
      async fetchMethod(_key, _stale, { context: { ref, only } }) {
        const files = (await readParts(store, [ref])).flatMap((part) => part.files);
        if (only === undefined) return files;
        // A file is a view of its part, and would keep all of that in memory.
        return files
          .filter(({ path }) => path === only)
          .map((file) => ({ ...file, data: Buffer.from(file.data) }));
      },
    });
  }

  async resolve(revision: Pick<Revision, "digest" | "manifestDigest">): Promise<BundleConfig> {
    const { digest, manifestDigest } = revision;
    const load = <T>(read: () => Promise<T>) =>
      naming(digest, throughRefill(this.#store, this.#resources, digest, read));
    const manifest = await load(() => this.#manifests.forceFetch(manifestDigest));
    const filesOf = (ref: PartRef, path?: string) => {
      // Of a large skill only the text is kept, or it would not fit and each leaf would fetch it.
      const only = isShared(ref.name) && ref.size > KEEP_WHOLE_BYTES ? path : undefined;
      const key = `${ref.hash} ${only ?? ""}`;
      return load(() => this.#parts.forceFetch(key, { context: { ref, only } }));
    };
    const find = async (path: string) => {
      const ref = manifest.parts.find(({ name }) => name === partOf(path));
      return ref && (await filesOf(ref, path)).find((each) => each.path === path)?.data;
    };
    const privateParts = manifest.parts.filter(({ name }) => !isShared(name) && !isEvalPath(name));
    return {
      digest,
      manifest,
      privateFiles: (await Promise.all(privateParts.map((ref) => filesOf(ref)))).flat(),
      async part(name) {
        const ref = manifest.parts.find((each) => each.name === name);
        if (!ref) throw new PromoteError("BlobInvalid", `${digest} does not hold ${name}.`);
        return filesOf(ref);
      },
      async text({ path, bodyOffset = 0 }) {
        const data = await find(path);
        if (!data) throw new PromoteError("BlobInvalid", `${digest} does not hold ${path}.`);
        return new TextDecoder().decode(data.subarray(bodyOffset));
      },
      find,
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
