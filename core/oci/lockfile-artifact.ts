import { LIMITS } from "../bundle/limits.ts";
import { digestOf, hexOf, shortDigest } from "../digest.ts";
import { hasReason, PromoteError } from "../error.ts";
import { formatLockfile, type Lockfile, lockfileSchema } from "../lockfile.ts";
import { parseJson } from "./json.ts";
import { describeBlob, encodeManifest, IMAGE_MANIFEST } from "./manifest.ts";
import type { Repository } from "./repository.ts";

// A lockfile has the resource's name and what stayed behind on one machine. Inside the bundle's
// artifact it would give the same content different OCI digests, so it has an artifact of its own.

const LOCKFILE_TYPE = "application/vnd.promote.lockfile.v1+json";
const EMPTY_TYPE = "application/vnd.oci.empty.v1+json";
const EMPTY = Buffer.from("{}");

export async function pushLockfile(repository: Repository, lockfile: Lockfile): Promise<void> {
  repository.expectWrites();
  const data = Buffer.from(formatLockfile(lockfile));
  const annotations = { "org.opencontainers.image.title": "promoted.lock.json" };
  const manifest = encodeManifest({
    mediaType: IMAGE_MANIFEST,
    artifactType: LOCKFILE_TYPE,
    config: describeBlob(EMPTY_TYPE, EMPTY),
    layers: [{ ...describeBlob(LOCKFILE_TYPE, data), annotations }],
  });
  const tag = lockfileTagOf(lockfile.digest);
  const tagged = await repository.resolve(tag);
  if (tagged === manifest.digest) return;
  await Promise.all([EMPTY, data].map((blob) => repository.putBlob(digestOf(blob), blob)));
  await repository.putManifest(manifest, tag).catch((error) => {
    // Where tags are immutable the first lockfile stays, and it describes the same bundle.
    if (!tagged || !hasReason(error, "RegistryRefused")) throw error;
  });
}

/** Absent if only the bundle's tag was copied here. No signature covers it. */
export async function fetchLockfile(
  repository: Repository,
  digest: string,
): Promise<Lockfile | undefined> {
  const manifest = await repository.getManifest(lockfileTagOf(digest));
  if (!manifest) return undefined;
  const [layer] = manifest.content.layers ?? [];
  // The limit is on the lockfile without its spaces.
  const data = layer && (await repository.getBlob(layer, 2 * LIMITS.lockfileBytes));
  const lockfile = data && parseJson(data, lockfileSchema);
  if (lockfile?.digest === digest) return lockfile;
  const message = `What ${repository.name} has as the lockfile of ${shortDigest(digest)} is not one.`;
  throw new PromoteError("ArtifactInvalid", message);
}

function lockfileTagOf(bundleDigest: string): string {
  return `lockfile-${hexOf(bundleDigest)}`;
}
