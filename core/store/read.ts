import { createHash } from "node:crypto";
import pLimit from "p-limit";
import pMap, { pMapIterable } from "p-map";
import { inflatePart } from "../bundle/gzip.ts";
import { createBudget, LIMITS, MiB } from "../bundle/limits.ts";
import { type Manifest, namedPaths, type PartRef } from "../bundle/manifest.ts";
import { parseManifest, parsePart } from "../bundle/parse.ts";
import { MANIFEST_PATH } from "../bundle/paths.ts";
import { type BundleFile, refuse, TAR_END } from "../bundle/tar.ts";
import { digestOf, digestSchema, shortDigest } from "../digest.ts";
import { messageOf, PromoteError } from "../error.ts";
import { indexKey, partKey, type Store } from "./keys.ts";
import { fromStore } from "./redis.ts";

export interface StoredPart {
  name: string;
  hash: string;
  /** The bytes as stored, which can go to a pod untouched. */
  gzipped: Buffer;
  raw: Buffer;
  files: BundleFile[];
}

/** What the store says a digest consists of. Only `scanBundle` shows that this is so. */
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

/** Parts verified before, by hash. A part whose stored bytes are unchanged is not inflated again. */
export interface PartMemo {
  get(hash: string): StoredPart | undefined;
  set(hash: string, part: StoredPart): unknown;
}

/** Names the keys whose values are wrong, so that the operator can delete them. */
export class CorruptError extends PromoteError {
  readonly keys: string[];

  constructor(message: string, keys: string[]) {
    super("BlobCorrupt", message);
    this.keys = keys;
  }
}

const PARTS_AT_ONCE = 16;
const LARGE_PART_BYTES = 8 * MiB;
/** A reply counts against Redis's memory until it is sent, and takes twice its size to receive. */
const largeReads = pLimit(1);

/** Reads a whole bundle, and verifies it against its digest and the format. */
export async function readBundle(store: Store, digest: string): Promise<StoredBundle> {
  const head = await readHead(store, digest);
  return { ...head, parts: await scanBundle(store, head, (part) => part) };
}

export async function readHead(store: Store, digest: string): Promise<BundleHead> {
  const manifestDigest = (await readValue(store, indexKey(store, digest), digest)).toString();
  if (!digestSchema.safeParse(manifestDigest).success) throw wrongIndex(store, digest);
  const head = await readManifestPart(store, manifestDigest);
  return { digest, manifestDigest, manifest: parseManifest(head), head };
}

/** Verifies a bundle a few parts at a time, and holds on only to what `keep` makes of each. */
export async function scanBundle<Kept>(
  store: Store,
  { digest, manifest, head }: BundleHead,
  keep: (part: StoredPart) => Kept,
  memo?: PartMemo,
): Promise<Kept[]> {
  const hash = createHash("sha256").update(head);
  const sizes = new Map<string, number>();
  const kept: Kept[] = [];
  for await (const part of eachPart(store, manifest.parts, memo)) {
    hash.update(part.raw);
    for (const { path, data } of part.files) sizes.set(path, data.length);
    kept.push(keep(part));
  }
  if (`sha256:${hash.update(TAR_END).digest("hex")}` !== digest) throw wrongIndex(store, digest);
  checkWhole(manifest, sizes);
  return kept;
}

/** Reads only a manifest, for a caller that trusts `manifestDigest`, and through it each part. */
export async function readManifest(store: Store, manifestDigest: string): Promise<Manifest> {
  return parseManifest(await readManifestPart(store, manifestDigest));
}

/** Reads and verifies some of a bundle's parts. */
export async function readParts(store: Store, refs: PartRef[]): Promise<StoredPart[]> {
  const parts: StoredPart[] = [];
  for await (const part of eachPart(store, refs)) parts.push(part);
  return parts;
}

/** The parts' bytes as they are stored, unverified. */
export function readGzipped(store: Store, refs: PartRef[]) {
  const read = async (ref: PartRef) => ({
    name: ref.name,
    gzipped: await readPartValue(store, ref),
  });
  return pMap(refs, read, { concurrency: PARTS_AT_ONCE });
}

/** In order. It fails only at the end, so that one error names every part that is corrupt. */
async function* eachPart(store: Store, refs: PartRef[], memo?: PartMemo) {
  const errors: unknown[] = [];
  const read = (ref: PartRef) =>
    readPart(store, ref, memo).catch((error) => void errors.push(error));
  for await (const part of pMapIterable(refs, read, { concurrency: PARTS_AT_ONCE })) {
    if (part) yield part;
  }
  const corrupt = errors.filter((error) => error instanceof CorruptError);
  if (corrupt[0])
    throw new CorruptError(
      corrupt[0].message,
      corrupt.flatMap((error) => error.keys),
    );
  if (errors.length > 0) throw errors[0];
}

async function readPart(store: Store, ref: PartRef, memo?: PartMemo): Promise<StoredPart> {
  const { name, hash, size } = ref;
  const gzipped = await readPartValue(store, ref);
  const known = memo?.get(hash);
  if (known?.name === name && known.raw.length === size && known.gzipped.equals(gzipped)) {
    return known;
  }
  const raw = await inflateVerified(store, ref, gzipped);
  if (raw.length !== size) refuse(`its manifest gives the wrong size for ${name}`);
  const part = { name, hash, gzipped, raw, files: parsePart(name, raw) };
  memo?.set(hash, part);
  return part;
}

async function readManifestPart(store: Store, hash: string): Promise<Buffer> {
  const gzipped = await readValue(store, partKey(store, hash), "the bundle's manifest");
  const size = LIMITS.manifestBytes + TAR_END.length;
  return inflateVerified(store, { name: MANIFEST_PATH, hash, size }, gzipped);
}

async function inflateVerified(store: Store, ref: PartRef, gzipped: Buffer): Promise<Buffer> {
  const raw = await inflatePart(gzipped, ref.size);
  if (raw && digestOf(raw) === ref.hash) return raw;
  const message = `The stored part ${ref.name} does not match its hash and size.`;
  throw new CorruptError(message, [partKey(store, ref.hash)]);
}

function readPartValue(store: Store, { name, hash, size }: PartRef): Promise<Buffer> {
  const read = () => readValue(store, partKey(store, hash), `the part ${name}`);
  return size > LARGE_PART_BYTES ? largeReads(read) : read();
}

async function readValue(store: Store, key: string, what: string): Promise<Buffer> {
  const value = await fromStore(store.redis.getBuffer(key));
  if (!value) throw new PromoteError("BlobMissing", `Redis does not hold ${what}.`);
  return value;
}

function wrongIndex(store: Store, digest: string): CorruptError {
  const message = `What is stored as ${shortDigest(digest)} has another digest.`;
  return new CorruptError(message, [indexKey(store, digest)]);
}

function checkWhole(manifest: Manifest, sizes: Map<string, number>): void {
  const charge = createBudget();
  try {
    for (const [path, size] of sizes) charge(path, size);
  } catch (error) {
    throw new PromoteError("BlobInvalid", messageOf(error));
  }
  const absent = namedPaths(manifest).find((path) => !sizes.has(path));
  if (absent) refuse(`its manifest names ${absent}, which it does not hold`);
}
