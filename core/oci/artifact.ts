import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import pMap, { pMapIterable } from "p-map";
import { LIMITS } from "../bundle/limits.ts";
import type { PartRef } from "../bundle/manifest.ts";
import type { Bundle, Part } from "../bundle/pack.ts";
import { parseManifest } from "../bundle/parse.ts";
import { MANIFEST_PATH } from "../bundle/paths.ts";
import { TAR_END } from "../bundle/tar.ts";
import { digestOf, hexOf, shortDigest } from "../digest.ts";
import { PromoteError } from "../error.ts";
import {
  type Descriptor,
  describeBlob,
  encodeManifest,
  IMAGE_MANIFEST,
  type OciManifest,
} from "./manifest.ts";
import type { Repository } from "./repository.ts";

// Signatures are about the manifest's bytes, so a change to any of these orphans them all.
export const ARTIFACT_TYPE = "application/vnd.promote.bundle.v1";
const CONFIG_TYPE = "application/vnd.promote.bundle.config.v1+json";
const PART_TYPE = "application/vnd.promote.bundle.part.v1.tar";
const TITLE = "org.opencontainers.image.title";

const BLOBS_AT_ONCE = 6;

export interface PushedArtifact {
  /** `repository:tag` */
  reference: string;
  /** The digest of the OCI manifest, which is what cosign signs. */
  digest: string;
  /** The names of the parts that the repository lacked. */
  parts: string[];
  bytes: number;
}

/** Not `sha256-HEX`, under which registries list the referrers of a manifest. */
export function tagOf(bundleDigest: string): string {
  return `bundle-${hexOf(bundleDigest)}`;
}

/** A bundle's OCI manifest, which follows from its content alone. `parts` start with the manifest's. */
export function artifactOf(bundleDigest: string, parts: PartRef[]): OciManifest {
  return encodeManifest({
    mediaType: IMAGE_MANIFEST,
    artifactType: ARTIFACT_TYPE,
    config: describeBlob(CONFIG_TYPE, configOf(bundleDigest)),
    layers: parts.map(layerOf),
  });
}

/** Uploads the parts that the repository lacks, then the manifest, which makes them a bundle. */
export async function pushArtifact(
  repository: Repository,
  bundle: Bundle,
): Promise<PushedArtifact> {
  repository.expectWrites();
  const manifest = artifactOf(bundle.digest, bundle.parts);
  const tag = tagOf(bundle.digest);
  const config = configOf(bundle.digest);
  const tagged = await repository.resolve(tag);
  // Each part is asked for even if the tag is there, so that a push repairs a lost blob.
  const wasSent = await pMap(
    bundle.parts,
    (part) => repository.putBlob(part.hash, { size: part.size, open: () => part.read() }),
    { concurrency: BLOBS_AT_ONCE },
  );
  await repository.putBlob(digestOf(config), config);
  // A repository with immutable tags would refuse even the same manifest.
  if (tagged !== manifest.digest) await repository.putManifest(manifest, tag);
  const sent = bundle.parts.filter((_, index) => wasSent[index]);
  return {
    reference: `${repository.name}:${tag}`,
    digest: manifest.digest,
    parts: sent.map(({ name }) => name),
    bytes: sent.reduce((sum, { size }) => sum + size, 0),
  };
}

/** What a repository has under a bundle's tag, shown to list exactly the parts of its own manifest. */
export interface FoundArtifact {
  oci: OciManifest;
  /**
   * Each part is fetched and hashed when it is read. That the parts make up the bundle's digest is
   * not shown yet: `readArtifact` does that, and so does any read from the store.
   */
  unverified: Bundle;
}

export async function findArtifact(repository: Repository, digest: string): Promise<FoundArtifact> {
  const oci = await repository.getManifest(tagOf(digest));
  if (!oci) {
    const message = `${repository.name} does not hold ${shortDigest(digest)}.`;
    throw new PromoteError("ArtifactMissing", message);
  }
  const { config, layers } = oci.content;
  const [first, ...rest] = layers ?? [];
  if (!first || config?.digest !== digestOf(configOf(digest)))
    throw notTheBundle(repository, digest);
  const raw = await repository.getBlob(first, LIMITS.manifestBytes + TAR_END.length);
  const manifest = parseManifest(raw);
  const listed = rest.map((layer) => [layer.digest, layer.size]);
  const expected = manifest.parts.map(({ hash, size }) => [hash, size]);
  if (String(listed) !== String(expected)) throw notTheBundle(repository, digest);

  const head = { name: MANIFEST_PATH, hash: first.digest, size: raw.length, read: () => [raw] };
  const body = manifest.parts.map((ref) => ({
    ...ref,
    read: () => repository.streamBlob({ digest: ref.hash, size: ref.size }),
  }));
  return { oci, unverified: { digest, manifest, parts: [head, ...body] } };
}

/** Reads a whole bundle into memory, and verifies it against its digest. */
export async function readArtifact(repository: Repository, digest: string): Promise<Bundle> {
  const { unverified } = await findArtifact(repository, digest);
  const [head, ...rest] = unverified.parts;
  const hash = createHash("sha256");
  for await (const piece of head.read()) hash.update(piece);
  const body: Part[] = [];
  const fetch = async (part: Part) => ({
    part,
    pieces: await Readable.from(part.read()).toArray(),
  });
  for await (const { part, pieces } of pMapIterable(rest, fetch, { concurrency: BLOBS_AT_ONCE })) {
    for (const piece of pieces) hash.update(piece);
    body.push({ ...part, read: () => pieces });
  }
  if (`sha256:${hash.update(TAR_END).digest("hex")}` !== digest)
    throw notTheBundle(repository, digest);
  return { ...unverified, parts: [head, ...body] };
}

function configOf(bundleDigest: string): Buffer {
  return Buffer.from(JSON.stringify({ digest: bundleDigest }));
}

/** The title is the name of the file that `oras pull` writes. */
function layerOf({ name, hash, size }: PartRef): Descriptor {
  return { mediaType: PART_TYPE, digest: hash, size, annotations: { [TITLE]: `${name}.tar` } };
}

export function notTheBundle({ name }: Repository, digest: string): PromoteError {
  const message = `What ${name} has under the tag of ${shortDigest(digest)} is not that bundle.`;
  return new PromoteError("ArtifactInvalid", message);
}
