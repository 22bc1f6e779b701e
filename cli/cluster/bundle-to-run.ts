import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { Lockfile } from "../../core/lockfile.ts";
import { ANNOTATIONS } from "../../core/resource/names.ts";
import { readyDigest, resolveBundle } from "../../core/resource/reference.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import { readLockfile } from "../lockfile-io.ts";
import { printable } from "../output/style.ts";
import { projectLockfile } from "../project-lockfile.ts";
import { locate } from "../resolve/locations.ts";
import { rolledBackFrom } from "./apply.ts";

/**
 * Gives the digest that `--bundle` names, or else the project's. Anyone may push under the project's
 * name, so what that name serves is run unasked only if it is the lockfile's, or a rollback of it.
 */
export function bundleToRun(api: KubeApi, given: string | undefined): Promise<string> {
  if (given === undefined) {
    const lockfile = projectLockfile();
    return resolveBundle(api, lockfile.options.name, (bundle) => digestFor(lockfile, bundle));
  }
  return resolveBundle(api, given, (bundle) => {
    const digest = readyDigest(bundle);
    const lockfile = lockfileIfReadable();
    if (lockfile?.options.name === given && lockfile.digest !== digest) {
      warn(describeDifference(lockfile, bundle));
    }
    return digest;
  });
}

function digestFor(lockfile: Lockfile, bundle: PromotedBundle): string {
  const digest = readyDigest(bundle);
  if (digest === lockfile.digest) return digest;
  if (isRolledBack(lockfile, bundle)) {
    warn(describeDifference(lockfile, bundle));
    return digest;
  }
  const canRun = bundle.status?.revisions?.some((each) => each.digest === lockfile.digest);
  const own = canRun ? `pass --bundle ${shortDigest(lockfile.digest)}` : "`promote push` it first";
  throw new PromoteError("bundle_differs", describeDifference(lockfile, bundle), {
    hint: `To run the project's, ${own}. To run what the cluster serves, pass --bundle ${bundle.metadata.name}.`,
  });
}

function isRolledBack({ digest }: Lockfile, bundle: PromotedBundle): boolean {
  // A rollback that is held by its annotation leaves the spec as it was.
  return digest === bundle.spec.digest || digest === rolledBackFrom(bundle);
}

function describeDifference(lockfile: Lockfile, bundle: PromotedBundle): string {
  const { name, annotations } = bundle.metadata;
  const served = shortDigest(readyDigest(bundle));
  const own = `this project's lockfile has ${shortDigest(lockfile.digest)}`;
  if (isRolledBack(lockfile, bundle)) return `${name} was rolled back to ${served}, while ${own}.`;
  const pusher = annotations?.[ANNOTATIONS.personalFilesOf] ?? annotations?.[ANNOTATIONS.pushedBy];
  return `${name} serves ${served}${pusher ? `, pushed by ${pusher}` : ""}, while ${own}.`;
}

/** A bundle that is named runs from any folder. */
function lockfileIfReadable(): Lockfile | undefined {
  try {
    return readLockfile(locate().lockfile);
  } catch {
    return undefined;
  }
}

function warn(message: string): void {
  process.stderr.write(`Warning: ${printable(message)}\n`);
}
