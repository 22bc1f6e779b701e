import type { Bundle } from "../../core/bundle/pack.ts";
import { PromoteError } from "../../core/error.ts";
import type { Lockfile } from "../../core/lockfile.ts";
import { artifactOf, type PushedArtifact, pushArtifact, tagOf } from "../../core/oci/artifact.ts";
import { pushLockfile } from "../../core/oci/lockfile-artifact.ts";
import { copySignatures } from "../../core/oci/signatures.ts";
import { withRepository } from "../registry/open.ts";
import { isOpenToAll, readersOf } from "../registry/personal.ts";
import type { CopyOptions } from "./options.ts";
import type { Original } from "./original.ts";

export interface CopiedArtifact extends PushedArtifact {
  /** How many were copied. Absent if no other registry was asked for any. */
  signatures?: number;
}

/** Says who could read personal files in the repository, unless it has them already. */
export async function newReadersOfRepository(
  name: string,
  { digest, parts }: Bundle,
  { toPlainHttp }: CopyOptions,
) {
  const access = { plainHttp: toPlainHttp };
  const tagged = await withRepository(name, access, (to) => to.resolve(tagOf(digest)));
  if (tagged === artifactOf(digest, parts).digest) return undefined;
  return readersOf(name, await isOpenToAll(name, digest, access));
}

/** Uploads the missing parts, the lockfile, and the signatures of the registry that the original names. */
export function toRegistry(
  name: string,
  { bundle, lockfile }: { bundle: Bundle; lockfile: Lockfile },
  { source }: Original,
  options: CopyOptions,
): Promise<CopiedArtifact> {
  return withRepository(name, { plainHttp: options.toPlainHttp }, async (to) => {
    const artifact = await pushArtifact(to, bundle);
    await pushLockfile(to, lockfile);
    if (!options.signatures || !source || source.repository === name) return artifact;
    const signatures = await withRepository(
      source.repository,
      { plainHttp: options.fromPlainHttp },
      (from) => copySignatures(from, to, artifact.digest),
    ).catch((error) => {
      if (!(error instanceof PromoteError)) throw error;
      const message = `The bundle is in ${name}, but its signatures were not copied. ${error.message}`;
      const hint = `${error.hint}\nOr go on without them: --no-signatures`;
      throw new PromoteError(error.code, message, { hint });
    });
    return { ...artifact, signatures };
  });
}
