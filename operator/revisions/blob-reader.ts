import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { ENV_PATH, parseEnv } from "../../core/bundle/env.ts";
import { LIMITS, MiB } from "../../core/bundle/limits.ts";
import { digestOf } from "../../core/digest.ts";
import { hasReason } from "../../core/error.ts";
import { onceForEach } from "../../core/once-for-each.ts";
import {
  type Copy,
  type CopyFile,
  describeCopy,
  identityOf,
  listPart,
} from "../../core/sandbox/copy.ts";
import type { Store } from "../../core/store/keys.ts";
import {
  type BundleHead,
  readGzipped,
  readHead,
  type StoredPart,
  scanBundle,
} from "../../core/store/read.ts";
import { startKeyOf } from "../checks/start-key.ts";
import type { VerifiedBlob } from "../world.ts";

/** What a digest's verification found. It holds for as long as the same bytes are stored. */
interface Proof {
  manifestDigest: string;
  /** The hash of each part's compressed bytes. */
  stored: string[];
  copy: Copy;
  startKey: string | undefined;
}

const LARGE_BUNDLE_BYTES = 64 * MiB;

/** Every read takes the whole blob from Redis, but inflates only what it has not verified before. */
export function blobReader(store: Store): (digest: string) => Promise<VerifiedBlob> {
  const proofs = new LRUCache<string, Proof>({
    maxSize: 100_000,
    sizeCalculation: (proof) => proof.stored.length + Math.ceil(proof.copy.files / 20) + 10,
  });
  // A new digest is the hash of all its parts, most of which the revision before it had.
  const memo = new LRUCache<string, StoredPart>({
    maxSize: 32 * MiB,
    sizeCalculation: (part) => part.raw.length + part.gzipped.length,
  });

  // Verifying a bundle takes up to three times its size.
  const largeReads = pLimit(1);

  async function reread(head: BundleHead): Promise<VerifiedBlob | undefined> {
    const proof = proofs.get(head.digest);
    if (proof?.manifestDigest !== head.manifestDigest) return undefined;
    // If one part is missing, a verification still has to find any that is corrupt.
    const parts = await readGzipped(store, head.manifest.parts).catch((error) => {
      if (!hasReason(error, "BlobMissing")) throw error;
    });
    const isSame = parts?.every(({ gzipped }, index) => digestOf(gzipped) === proof.stored[index]);
    const { copy, startKey } = proof;
    return parts && isSame ? { ...head, copy, startKey, parts } : undefined;
  }

  async function verify(head: BundleHead): Promise<VerifiedBlob> {
    const { digest, manifestDigest } = head;
    const parts = await scanBundle(store, head, summarize, memo);
    const copy = describeCopy(digest, parts);
    const files = parts.flatMap((part) => part.files);
    const env = head.manifest.env ? parts.find((part) => part.env)?.env : undefined;
    const startKey = startKeyOf(head.manifest, files, env && parseEnv(env));
    const stored = parts.map((part) => part.stored);
    proofs.set(digest, { manifestDigest, stored, copy, startKey });
    return { ...head, copy, startKey, parts };
  }

  return async (digest) => {
    const head = await readHead(store, digest);
    const read = async () => (await reread(head)) ?? verify(head);
    const bytes = head.manifest.parts.reduce((sum, { size }) => sum + size, 0);
    return bytes > LARGE_BUNDLE_BYTES ? largeReads(read) : read();
  };
}

const summarize = onceForEach((part: StoredPart) => {
  const listing = listPart(part);
  const { gzipped } = part;
  const env = part.files.find(({ path }) => path === ENV_PATH)?.data;
  return { ...listing, files: listing.files.map(intern), env, gzipped, stored: digestOf(gzipped) };
});

const knownFiles = new LRUCache<string, CopyFile>({
  maxSize: 2 * LIMITS.files,
  sizeCalculation: () => 1,
});

/** Every revision's listing stays in memory, and most of its files are those of the one before. */
function intern(file: CopyFile): CopyFile {
  const identity = identityOf(file);
  const known = knownFiles.get(identity);
  if (!known) knownFiles.set(identity, file);
  return known ?? file;
}
