import { LRUCache } from "lru-cache";
import { MiB } from "../../core/bundle/limits.ts";
import type { Manifest, PartRef } from "../../core/bundle/manifest.ts";
import { isEvalPath, isShared, partOf } from "../../core/bundle/paths.ts";
import type { BundleFile } from "../../core/bundle/tar.ts";
import { digestOf } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { Revision } from "../../core/resource/schema.ts";
import type { Streamed } from "../../core/sandbox/channel.ts";
import type { Store } from "../../core/store/keys.ts";
import { readManifest, readParts } from "../../core/store/read.ts";
import { scanPart } from "../../core/store/scan.ts";
import { hasSlices, SliceCache, type Slices } from "../../core/store/slices.ts";
import { type Resources, throughRefill } from "./await-refill.ts";

/** A bundle as a leaf's prompt needs it. Skills stay in the pods, unless one is an entry. */
export interface BundleConfig {
  digest: string;
  manifest: Manifest;
  /** The context, the prompt fragments and the memory: what never enters a pod's shared cache. */
  privateFiles: BundleFile[];
  /** The private parts that are too large to hold. Of these, `privateFiles` has only what prompts need. */
  streamedParts?: StreamedPart[];
  /** Every file of a part that is not shared, such as an eval case's. */
  part(name: string): Promise<BundleFile[]>;
  /** A file's text from `bodyOffset` on. Its part is fetched and verified on first use. */
  text(file: { path: string; bodyOffset?: number }): Promise<string>;
  /** The same for a file's bytes, if the bundle has the file. */
  find(path: string): Promise<Buffer | undefined>;
}

/** A part that goes from the store to a leaf's directory as it is read. */
export interface StreamedPart {
  name: string;
  paths: string[];
  /** Gives its gzipped tar entries. */
  open(): Promise<Streamed>;
}

/** What is kept of a part. */
interface Loaded {
  files: BundleFile[];
  /** Present unless `files` is all of it. */
  whole?: { paths: string[]; slices: Slices };
}

const KEEP_WHOLE_BYTES = 4 * MiB;
const SLICE_CACHE_BYTES = 8 * MiB;

/** Fetches and verifies configurations, and keeps the most recently used. */
export class ConfigResolver {
  readonly #manifests: LRUCache<string, Manifest>;
  readonly #parts: LRUCache<string, Loaded, { ref: PartRef; only?: string[] }>;
  readonly #slices: SliceCache;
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
    this.#slices = new SliceCache(store, SLICE_CACHE_BYTES);
    this.#parts = new LRUCache({
      ...shared,
      maxSize: Math.ceil((maxBytes * 3) / 4),
      sizeCalculation: ({ files, whole }) =>
        files.reduce((sum, { data }) => sum + data.length + 1024, 1) +
        (whole?.paths.length ?? 0) * 128,
      async fetchMethod(_key, _stale, { context: { ref, only } }) {
        if (only) return loadSome(store, ref, new Set(only));
        return { files: (await readParts(store, [ref])).flatMap((part) => part.files) };
      },
    });
  }

  async resolve(revision: Pick<Revision, "digest" | "manifestDigest">): Promise<BundleConfig> {
    const { digest, manifestDigest } = revision;
    const patiently = <T>(read: () => Promise<T>) =>
      naming(digest, throughRefill(this.#store, this.#resources, digest, read));
    const manifest = await patiently(() => this.#manifests.forceFetch(manifestDigest));
    const load = (ref: PartRef, needed?: string[]) => patiently(() => this.#load(ref, needed));
    const loadPrivate = async (ref: PartRef) => {
      const needed = pathsForPrompts(manifest, ref.name);
      const { files, whole } = await load(ref, needed);
      const open = () => patiently(() => this.#open(ref, needed));
      return { files, streamed: whole && { name: ref.name, paths: whole.paths, open } };
    };
    const privateRefs = manifest.parts.filter(({ name }) => !isShared(name) && !isEvalPath(name));
    const loaded = await Promise.all(privateRefs.map(loadPrivate));
    const privateFiles = loaded.flatMap(({ files }) => files);
    const find = async (path: string) => {
      const dataIn = (files: BundleFile[]) => files.find((file) => file.path === path)?.data;
      const ref = manifest.parts.find(({ name }) => name === partOf(path));
      return ref && (dataIn(privateFiles) ?? dataIn((await load(ref, [path])).files));
    };
    return {
      digest,
      manifest,
      privateFiles,
      streamedParts: loaded.flatMap(({ streamed }) => streamed ?? []),
      async part(name) {
        const ref = manifest.parts.find((each) => each.name === name);
        if (!ref) throw new PromoteError("BlobInvalid", `${digest} does not hold ${name}.`);
        return (await load(ref)).files;
      },
      async text({ path, bodyOffset = 0 }) {
        const data = await find(path);
        if (!data) throw new PromoteError("BlobInvalid", `${digest} does not hold ${path}.`);
        return new TextDecoder().decode(data.subarray(bodyOffset));
      },
      find,
    };
  }

  /** Of a large part only what is needed is kept, or it would not fit and each leaf would fetch it. */
  #load(ref: PartRef, needed: string[] | undefined, forceRefresh = false): Promise<Loaded> {
    const only = ref.size > KEEP_WHOLE_BYTES ? needed : undefined;
    const key = `${ref.hash} ${only ? digestOf(only.join("\n")) : ""}`;
    return this.#parts.forceFetch(key, { context: { ref, only }, forceRefresh });
  }

  /** Since it verified, Redis may have lost the part, or been given it again in other bytes. */
  async #open(ref: PartRef, needed: string[] | undefined): Promise<Streamed> {
    const known = (await this.#load(ref, needed)).whole;
    const isCurrent = known && (await hasSlices(this.#store, ref, known.slices));
    const whole = isCurrent ? known : (await this.#load(ref, needed, true)).whole;
    if (!whole) throw new TypeError(`The part ${ref.name} is held whole.`);
    return this.#slices.stream(ref, whole.slices);
  }
}

/** The files of a private part that the harness reads itself. Nothing means that it reads all. */
function pathsForPrompts(manifest: Manifest, part: string): string[] | undefined {
  if (part === "prompt") return undefined;
  const { context, agents, env, askRules, claude } = manifest;
  const memories = ["memory", ...agents.flatMap(({ memory }) => memory ?? [])];
  const paths = [
    context.map(({ path }) => path),
    memories.map((folder) => `${folder}/MEMORY.md`),
    env ?? [],
    askRules ?? [],
    Object.values(claude?.settings ?? {}),
  ];
  return paths.flat().filter((path) => partOf(path) === part);
}

async function loadSome(store: Store, ref: PartRef, only: Set<string>): Promise<Loaded> {
  const part = await scanPart(store, ref, { keep: (path) => only.has(path) });
  const paths = part.files.map(({ path }) => path);
  return {
    files: part.files.flatMap(({ path, data, executable }) =>
      data ? { path, data, executable } : [],
    ),
    whole: { paths, slices: part.slices },
  };
}

async function naming<T>(digest: string, read: Promise<T>): Promise<T> {
  try {
    return await read;
  } catch (error) {
    if (!(error instanceof PromoteError)) throw error;
    throw new PromoteError(error.code, `Cannot load ${digest}. ${error.message}`);
  }
}
