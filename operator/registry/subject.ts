import { findArtifact, notTheBundle } from "../../core/oci/artifact.ts";
import type { OciManifest } from "../../core/oci/manifest.ts";
import type { Repository } from "../../core/oci/repository.ts";
import type { Revision } from "../../core/resource/schema.ts";

/** A bundle whose bytes the operator has verified, and so knows to have this manifest. */
export type Subject = Pick<Revision, "digest" | "manifestDigest">;

/** The bytes in Redis may have come another way, so the artifact's word for its digest is not enough. */
export async function artifactOfSubject(
  repository: Repository,
  { digest, manifestDigest }: Subject,
): Promise<OciManifest> {
  const { oci, unverified } = await findArtifact(repository, digest);
  // That manifest names every other part, and findArtifact has compared the layers with it.
  if (unverified.parts[0].hash !== manifestDigest) throw notTheBundle(repository, digest);
  return oci;
}
