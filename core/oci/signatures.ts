import pMap from "p-map";
import { MiB } from "../bundle/limits.ts";
import { hexOf } from "../digest.ts";
import { hasReason, PromoteError } from "../error.ts";
import { type Descriptor, encodeManifest, type OciManifest } from "./manifest.ts";
import type { Repository } from "./repository.ts";

// Where cosign keeps the signatures of an OCI manifest. Nothing here says that one is valid.

/** cosign 3 writes a manifest for each signature, with the signed one as its subject. */
export const SIGSTORE_BUNDLE = "application/vnd.dev.sigstore.bundle.v0.3+json";
/** cosign 2 writes one manifest under a tag, with a layer for each signature. */
export const SIMPLE_SIGNING = "application/vnd.dev.cosign.simplesigning.v1+json";
/** A bundle with any other predicate is an attestation, such as a scan's report. */
export const SIGNATURE_PREDICATE = "https://sigstore.dev/cosign/sign/v1";
export const MAX_SIGNATURE_BYTES = MiB;

const MAX_SIGNATURES = 256;
const REQUESTS_AT_ONCE = 6;

export interface SignatureManifest {
  manifest: OciManifest;
  /** Absent for a referrer. */
  tag?: string;
  /** One for each signature. */
  layers: Descriptor[];
}

export async function listSignatures(
  repository: Repository,
  subject: string,
): Promise<SignatureManifest[]> {
  const tag = `sha256-${hexOf(subject)}.sig`;
  const [referrers, tagged] = await Promise.all([
    repository.referrers(subject),
    readManifest(repository, tag),
  ]);
  // The list's artifactType is of no use: cosign and some registries put the config's type there.
  const candidates = referrers.filter(mayBeSignature);
  const taggedLayers = layersOf(tagged, SIMPLE_SIGNING);
  if (candidates.length + taggedLayers.length > MAX_SIGNATURES) {
    const message = `${repository.name}@${subject} has more than ${MAX_SIGNATURES} signatures and referrers.`;
    throw new PromoteError("ArtifactTooLarge", message);
  }
  const read = ({ digest }: Descriptor) => readManifest(repository, digest);
  const manifests = await pMap(candidates, read, { concurrency: REQUESTS_AT_ONCE });
  const found = manifests.flatMap((manifest): SignatureManifest[] => {
    if (!manifest || !mayBeSignature(manifest.content)) return [];
    return [{ manifest, layers: layersOf(manifest, SIGSTORE_BUNDLE).slice(0, 1) }];
  });
  if (tagged) found.push({ manifest: tagged, tag, layers: taggedLayers });
  return found.filter(({ layers }) => layers.length > 0);
}

/** Gives their number. Signatures that the target already has stay. */
export async function copySignatures(from: Repository, to: Repository, subject: string) {
  const found = await listSignatures(from, subject);
  to.expectWrites();
  // One at a time, since each may rewrite the same index.
  for (const { manifest, tag } of found) {
    const { config, layers } = manifest.content;
    for (const blob of [...(config ? [config] : []), ...(layers ?? [])]) {
      await to.putBlob(blob.digest, await from.getBlob(blob, MAX_SIGNATURE_BYTES));
    }
    await (tag ? addToTag(to, tag, manifest) : to.putManifest(manifest));
  }
  return found.reduce((count, { layers }) => count + layers.length, 0);
}

async function addToTag(repository: Repository, tag: string, manifest: OciManifest) {
  const existing = await repository.getManifest(tag);
  if (!existing) return repository.putManifest(manifest, tag);
  // Every key signs the same payload, so two signatures differ only in their annotations.
  const identityOf = ({ digest, annotations }: Descriptor) => JSON.stringify([digest, annotations]);
  const kept = existing.content.layers ?? [];
  const known = new Set(kept.map(identityOf));
  const added = layersOf(manifest, SIMPLE_SIGNING).filter((layer) => !known.has(identityOf(layer)));
  if (added.length === 0) return;
  const { content, mediaType } = existing;
  const merged = encodeManifest({ ...content, mediaType, layers: [...kept, ...added] });
  await repository.putManifest(merged, tag);
}

/** Someone else's malformed referrer must not hide a good signature. */
function readManifest(repository: Repository, reference: string) {
  return repository.getManifest(reference).catch((error) => {
    if (!hasReason(error, "ArtifactInvalid")) throw error;
    return undefined;
  });
}

/** This only spares a download: nobody has signed an annotation. */
function mayBeSignature({ annotations }: Pick<Descriptor, "annotations">): boolean {
  const predicate = annotations?.["dev.sigstore.bundle.predicateType"];
  return predicate === undefined || predicate === SIGNATURE_PREDICATE;
}

function layersOf(manifest: OciManifest | undefined, mediaType: string): Descriptor[] {
  return (manifest?.content.layers ?? []).filter((layer) => layer.mediaType === mediaType);
}
