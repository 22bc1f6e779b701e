import { createHash } from "node:crypto";
import pMap from "p-map";
import { inflatePart } from "../bundle/gzip.ts";
import { createBudget, LIMITS, MiB } from "../bundle/limits.ts";
import { type Manifest, namedPaths, type PartRef } from "../bundle/manifest.ts";
import { parseManifest, parsePart } from "../bundle/parse.ts";
import { InflateError, inflateStream } from "../bundle/part-stream.ts";
import { MANIFEST_PATH } from "../bundle/paths.ts";
import { type BundleFile, refuse, TAR_END } from "../bundle/tar.ts";
import { digestOf, digestSchema, shortDigest } from "../digest.ts";
import { messageOf, PromoteError } from "../error.ts";
import { indexKey, partKey, type Store } from "./keys.ts";
import { readSlices } from "./read-slices.ts";
import { fromStore } from "./redis.ts";

export interface StoredPart {
  name: string;
  hash: string;
  raw: Buffer;
  files: BundleFile[];
}

/** What the store says a digest consists of. Only hashing them all shows that this is so. */
export interface BundleHead {
  digest: string;
  manifestDigest: string;
  manifest: Manifest;
  /** The manifest's own part, uncompressed. */
  head: Buffer;
}

export interface StoredBundle extends BundleHead {
  /** Every part after the manifest's own. */
  parts: StoredPart[];
}

/** Names the keys whose values are wrong, so that the operator can delete them. */
export class CorruptError extends PromoteError {
  readonly keys: string[];

  constructor(message: string, keys: string[]) {
    super("BlobCorrupt", message);
    this.keys = keys;
  }
}

/** Lets a read go on past a part that fails, so that one error names every part that is corrupt. */
export class PartErrors {
  readonly #errors: unknown[] = [];

  gather<T>(read: Promise<T>): Promise<T | undefined> {
    return read.catch((error) => void this.#errors.push(error));
  }

  throwIfAny(): void {
    const corrupt = this.#errors.filter((error) => error instanceof CorruptError);
    const keys = corrupt.flatMap((error) => error.keys);
    if (corrupt[0]) throw new CorruptError(corrupt[0].message, keys);
    if (this.#errors.length > 0) throw this.#errors[0];
  }
}

const PARTS_AT_ONCE = 16;
/** A larger part is inflated as it arrives. Read in one piece, it would take three times its size. */
const LARGE_PART_BYTES = 4 * MiB;

/** Reads a whole bundle, and verifies it against its digest and the format. */
export async function readBundle(store: Store, digest: string): Promise<StoredBundle> {
  const head = await readHead(store, digest);
  const parts = await readParts(store, head.manifest.parts);
  const hash = createHash("sha256").update(head.head);
  for (const { raw } of parts) hash.update(raw);
  if (`sha256:${hash.update(TAR_END).digest("hex")}` !== digest) throw wrongIndex(store, digest);
  const files = parts.flatMap((part) => part.files);
  const sizes = files.map(({ path, data }) => ({ path, size: data.length }));
  checkWhole(head.manifest, sizes);
  return { ...head, parts };
}

export async function readHead(store: Store, digest: string): Promise<BundleHead> {
  const manifestDigest = (await readValue(store, indexKey(store, digest), digest)).toString();
  if (!digestSchema.safeParse(manifestDigest).success) throw wrongIndex(store, digest);
  const head = await readManifestPart(store, manifestDigest);
  return { digest, manifestDigest, manifest: parseManifest(head), head };
}

/** Reads only a manifest, for a caller that trusts `manifestDigest`, and through it each part. */
export async function readManifest(store: Store, manifestDigest: string): Promise<Manifest> {
  return parseManifest(await readManifestPart(store, manifestDigest));
}

/** Reads and verifies some of a bundle's parts. */
export async function readParts(store: Store, refs: PartRef[]): Promise<StoredPart[]> {
  const errors = new PartErrors();
  const read = (ref: PartRef) => errors.gather(readPart(store, ref));
  const parts = await pMap(refs, read, { concurrency: PARTS_AT_ONCE });
  errors.throwIfAny();
  return parts.filter((part) => part !== undefined);
}

async function readPart(store: Store, ref: PartRef): Promise<StoredPart> {
  const { name, hash, size } = ref;
  const raw = await (size > LARGE_PART_BYTES ? readLarge(store, ref) : readSmall(store, ref));
  if (raw.length !== size) refuse(`its manifest gives the wrong size for ${name}`);
  return { name, hash, raw, files: parsePart(name, raw) };
}

async function readSmall(store: Store, ref: PartRef): Promise<Buffer> {
  const gzipped = await readValue(store, partKey(store, ref.hash), `the part ${ref.name}`);
  return inflateVerified(store, ref, gzipped);
}

async function readLarge(store: Store, ref: PartRef): Promise<Buffer> {
  const room = Buffer.alloc(ref.size);
  let size = 0;
  try {
    for await (const chunk of inflateStream(readSlices(store, ref), ref.size)) {
      size += chunk.copy(room, size);
    }
  } catch (error) {
    throw error instanceof InflateError ? corruptPart(store, ref) : error;
  }
  const raw = room.subarray(0, size);
  if (digestOf(raw) !== ref.hash) throw corruptPart(store, ref);
  return raw;
}

async function readManifestPart(store: Store, hash: string): Promise<Buffer> {
  const gzipped = await readValue(store, partKey(store, hash), "the bundle's manifest");
  const size = LIMITS.manifestBytes + TAR_END.length;
  return inflateVerified(store, { name: MANIFEST_PATH, hash, size }, gzipped);
}

async function inflateVerified(store: Store, ref: PartRef, gzipped: Buffer): Promise<Buffer> {
  const raw = await inflatePart(gzipped, ref.size);
  if (raw && digestOf(raw) === ref.hash) return raw;
  throw corruptPart(store, ref);
}

export function corruptPart(store: Store, { name, hash }: PartRef): CorruptError {
  const message = `The stored part ${name} does not match its hash and size.`;
  return new CorruptError(message, [partKey(store, hash)]);
}

async function readValue(store: Store, key: string, what: string): Promise<Buffer> {
  const value = await fromStore(store.redis.getBuffer(key));
  if (!value) throw new PromoteError("BlobMissing", `Redis does not hold ${what}.`);
  return value;
}

export function wrongIndex(store: Store, digest: string): CorruptError {
  const message = `What is stored as ${shortDigest(digest)} has another digest.`;
  return new CorruptError(message, [indexKey(store, digest)]);
}

/** What no single part can show: the limits, and that every file that the manifest names is there. */
export function checkWhole(manifest: Manifest, files: { path: string; size: number }[]): void {
  const charge = createBudget();
  try {
    for (const { path, size } of files) charge(path, size);
  } catch (error) {
    throw new PromoteError("BlobInvalid", messageOf(error));
  }
  const paths = new Set(files.map(({ path }) => path));
  const absent = namedPaths(manifest).find((path) => !paths.has(path));
  if (absent) refuse(`its manifest names ${absent}, which it does not hold`);
}
