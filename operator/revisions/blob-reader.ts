import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import pMap, { pMapIterable } from "p-map";
import { parseEnv } from "../../core/bundle/env.ts";
import { MiB } from "../../core/bundle/limits.ts";
import type { PartRef } from "../../core/bundle/manifest.ts";
import { TAR_END } from "../../core/bundle/tar.ts";
import { describeCopy } from "../../core/sandbox/copy.ts";
import { indexKey, partKey, type Store } from "../../core/store/keys.ts";
import {
  type BundleHead,
  checkWhole,
  PartErrors,
  readHead,
  wrongIndex,
} from "../../core/store/read.ts";
import { startKeyOf } from "../checks/start-key.ts";
import { renewAndSum } from "../store/checksums.ts";
import type { VerifiedBlob } from "../world.ts";
import { Turns } from "./turns.ts";
import { type VerifiedPart, VerifiedParts } from "./verified-parts.ts";

/** What a digest's verification found. It holds for as long as the same parts are stored. */
type Proof = Pick<VerifiedBlob, "manifestDigest" | "copy" | "startKey">;

/** Verifies one of a bundle's parts. `onRaw` gets all of its content. */
type VerifyPart = (ref: PartRef, onRaw?: (chunk: Buffer) => void) => Promise<VerifiedPart>;

/** A new digest is the hash of all its parts, most of which the revision before it had. */
const RAW_CACHE_BYTES = 96 * MiB;
const PARTS_AT_ONCE = 8;

/** Verifies bundles, and reads from Redis only the parts that are new, changed or due. */
export class BlobReader {
  readonly #store: Store;
  readonly #parts: VerifiedParts;
  readonly #proofs = new LRUCache<string, Proof>({
    maxSize: 100_000,
    sizeCalculation: ({ copy }) => copy.parts.size + Math.ceil(copy.files / 20) + 10,
  });
  /** The uncompressed content of parts, by hash. */
  readonly #raw: LRUCache<string, { chunks?: Buffer[] }>;
  readonly #turns = new Turns();
  /** Bounds the memory of reads in progress, and lets a small bundle pass a large one. */
  readonly #reads = pLimit(2);

  constructor(store: Store, { rawCacheBytes = RAW_CACHE_BYTES } = {}) {
    this.#store = store;
    this.#parts = new VerifiedParts(store);
    this.#raw = new LRUCache({ maxSize: rawCacheBytes });
  }

  /** As `BlobStore.read`, but it deletes nothing. */
  read(digest: string, since: number): Promise<VerifiedBlob> {
    const askedAt = performance.now();
    return this.#turns.take(digest, () => this.#reads(() => this.#read(digest, since, askedAt)));
  }

  async #read(digest: string, since: number, askedAt: number): Promise<VerifiedBlob> {
    const store = this.#store;
    const head = await readHead(store, digest);
    const refs = head.manifest.parts;
    const keys = [...refs.map(({ hash }) => hash), head.manifestDigest].map((hash) =>
      partKey(store, hash),
    );
    const sums = await renewAndSum(store, [...keys, indexKey(store, digest)]);
    const checksums = new Map(refs.map((ref, index) => [ref, sums[index]]));
    const verify: VerifyPart = (ref, onRaw) =>
      this.#parts.verify(ref, { since, askedAt, checksum: checksums.get(ref) }, onRaw);

    const known = this.#proofs.get(digest);
    if (known?.manifestDigest === head.manifestDigest) {
      return { ...head, ...known, parts: await verifyEach(refs, verify) };
    }
    const parts = await this.#verifyDigest(head, verify);
    const proof = prove(head, parts);
    this.#proofs.set(digest, proof);
    return { ...head, ...proof, parts };
  }

  /** Hashes the whole tar. The manifest comes first in it, so nothing of an earlier hash carries over. */
  async #verifyDigest({ digest, head, manifest }: BundleHead, verify: VerifyPart) {
    const hash = createHash("sha256").update(head);
    const errors = new PartErrors();
    const kept = this.#chooseKept(manifest.parts);
    const loadIfKept = async (ref: PartRef) => ({
      ref,
      loaded: kept.has(ref) ? await errors.gather(this.#load(ref, verify)) : undefined,
    });
    const inOrder = pMapIterable(manifest.parts, loadIfKept, { concurrency: PARTS_AT_ONCE });
    const parts: VerifiedPart[] = [];
    for await (const { ref, loaded } of inOrder) {
      for (const chunk of loaded?.chunks ?? []) hash.update(chunk);
      const part = kept.has(ref)
        ? loaded?.part
        : await errors.gather(verify(ref, (chunk) => hash.update(chunk)));
      if (part) parts.push(part);
    }
    errors.throwIfAny();
    const actual = `sha256:${hash.update(TAR_END).digest("hex")}`;
    if (actual !== digest) throw wrongIndex(this.#store, digest);
    return parts;
  }

  /** Of a bundle that is larger than the cache, always the same parts, or none would be found again. */
  #chooseKept(refs: PartRef[]): Set<PartRef> {
    const kept = new Set<PartRef>();
    let room = this.#raw.maxSize;
    for (const ref of refs) {
      if (ref.size > room) continue;
      room -= ref.size;
      kept.add(ref);
      // This marks it as used, so that the bundle's new parts do not push it out.
      this.#raw.get(ref.hash);
    }
    return kept;
  }

  async #load(ref: PartRef, verify: VerifyPart) {
    const cached = this.#raw.get(ref.hash)?.chunks;
    if (cached) return { part: await verify(ref), chunks: cached };
    // The room is made first, and the content can be found only once it has verified.
    const entry: { chunks?: Buffer[] } = {};
    this.#raw.set(ref.hash, entry, { size: ref.size });
    const chunks: Buffer[] = [];
    const part = await verify(ref, (chunk) => chunks.push(chunk));
    entry.chunks = chunks;
    return { part, chunks };
  }
}

async function verifyEach(refs: PartRef[], verify: VerifyPart): Promise<VerifiedPart[]> {
  const errors = new PartErrors();
  const parts = await pMap(refs, (ref) => errors.gather(verify(ref)), {
    concurrency: PARTS_AT_ONCE,
  });
  errors.throwIfAny();
  return parts.filter((part) => part !== undefined);
}

function prove({ digest, manifest, manifestDigest }: BundleHead, parts: VerifiedPart[]): Proof {
  const files = parts.flatMap((part) => part.files);
  checkWhole(manifest, files);
  const env = manifest.env ? parts.find((part) => part.env)?.env : undefined;
  const startKey = startKeyOf(manifest, files, env && parseEnv(env));
  return { manifestDigest, copy: describeCopy(digest, parts), startKey };
}
