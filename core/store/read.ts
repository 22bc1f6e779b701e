import { createHash } from "node:crypto";
import pLimit from "p-limit";
import { inflatePart } from "../bundle/gzip.ts";
import { createBudget, LIMITS } from "../bundle/limits.ts";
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

export interface StoredBundle {
  digest: string;
  manifestDigest: string;
  manifest: Manifest;
  /** The manifest's own part, uncompressed. */
  head: Buffer;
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

/** Reads a whole bundle, and verifies it against its digest and the format. */
export async function readBundle(
  store: Store,
  digest: string,
  memo?: PartMemo,
): Promise<StoredBundle> {
  const key = indexKey(store, digest);
  const wrongIndex = () =>
    new CorruptError(`What is stored as ${shortDigest(digest)} has another digest.`, [key]);
  const manifestDigest = (await readValue(store, key, digest)).toString();
  if (!digestSchema.safeParse(manifestDigest).success) throw wrongIndex();
  const head = await readManifestPart(store, manifestDigest);
  const manifest = parseManifest(head);
  const parts = await readParts(store, manifest.parts, memo);

  const hash = createHash("sha256").update(head);
  for (const part of parts) hash.update(part.raw);
  if (`sha256:${hash.update(TAR_END).digest("hex")}` !== digest) throw wrongIndex();
  checkWhole(manifest, parts);
  return { digest, manifestDigest, manifest, head, parts };
}

/** Reads only a manifest, for a caller that trusts `manifestDigest`, and through it each part. */
export async function readManifest(store: Store, manifestDigest: string): Promise<Manifest> {
  return parseManifest(await readManifestPart(store, manifestDigest));
}

/** Reads and verifies parts. If several are corrupt, the one error names them all. */
export async function readParts(
  store: Store,
  refs: PartRef[],
  memo?: PartMemo,
): Promise<StoredPart[]> {
  const limit = pLimit(16);
  const results = await Promise.allSettled(
    refs.map((ref) => limit(() => readPart(store, ref, memo))),
  );
  const errors = results.flatMap((result) => (result.status === "rejected" ? [result.reason] : []));
  const corrupt = errors.filter((error) => error instanceof CorruptError);
  if (corrupt[0])
    throw new CorruptError(
      corrupt[0].message,
      corrupt.flatMap((error) => error.keys),
    );
  if (errors.length > 0) throw errors[0];
  return results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
}

async function readPart(store: Store, ref: PartRef, memo?: PartMemo): Promise<StoredPart> {
  const { name, hash, size } = ref;
  const gzipped = await readValue(store, partKey(store, hash), `the part ${name}`);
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

async function readValue(store: Store, key: string, what: string): Promise<Buffer> {
  const value = await fromStore(store.redis.getBuffer(key));
  if (!value) throw new PromoteError("BlobMissing", `Redis does not hold ${what}.`);
  return value;
}

function checkWhole(manifest: Manifest, parts: StoredPart[]): void {
  const files = parts.flatMap((part) => part.files);
  const charge = createBudget();
  try {
    for (const file of files) charge(file.path, file.data.length);
  } catch (error) {
    throw new PromoteError("BlobInvalid", messageOf(error));
  }
  const paths = new Set(files.map((file) => file.path));
  const absent = namedPaths(manifest).find((path) => !paths.has(path));
  if (absent) refuse(`its manifest names ${absent}, which it does not hold`);
}
