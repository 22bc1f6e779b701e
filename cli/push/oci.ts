import { type PushedArtifact, pushArtifact } from "../../core/oci/artifact.ts";
import { pushLockfile } from "../../core/oci/lockfile-artifact.ts";
import type { Built } from "../build-bundle.ts";
import { Progress } from "../output/progress.ts";
import { refuseUnconfirmed } from "../registry/destination.ts";
import { withRepository } from "../registry/open.ts";
import { confirmRegistryReaders } from "../registry/personal.ts";
import type { PushOptions } from "./options.ts";

/** Uploads the bundle and its lockfile, once the user knows who can read any personal files there. */
export async function sendToRegistry(
  built: Built,
  name: string,
  options: PushOptions,
  allowedByCluster: string[],
): Promise<PushedArtifact> {
  const isTyped = options.oci !== undefined;
  await refuseUnconfirmed(name, built.locations, { isTyped, allowedByCluster });
  await confirmRegistryReaders(built, name, options);
  using progress = new Progress();
  progress.show(`Uploading to ${name}`);
  return await withRepository(name, options, async (repository) => {
    const artifact = await pushArtifact(repository, built.bundle);
    await pushLockfile(repository, built.lockfile);
    return artifact;
  });
}
