import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { Lockfile } from "../../core/lockfile.ts";
import { ANNOTATIONS } from "../../core/resource/names.ts";
import { readyDigest, resolveBundle, servesBehindGate } from "../../core/resource/reference.ts";
import {
  currentReady,
  type PromotedBundle,
  runnableRevisions,
} from "../../core/resource/schema.ts";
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
    } else if (isHeldBack(bundle) && lockfile?.digest !== digest) {
      warn(describeHold(bundle));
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
  const canRun = runnableRevisions(bundle.status).some((each) => each.digest === lockfile.digest);
  const push = lockfile.digest === bundle.spec.digest ? "promote push --candidate" : "promote push";
  const own = canRun ? `pass --bundle ${shortDigest(lockfile.digest)}` : `\`${push}\` it first`;
  throw new PromoteError("bundle_differs", describeDifference(lockfile, bundle), {
    hint: `To run the project's, ${own}. To run what the cluster serves, pass --bundle ${bundle.metadata.name}.`,
  });
}

function isRolledBack({ digest }: Lockfile, bundle: PromotedBundle): boolean {
  // A rollback that is held by its annotation leaves the spec as it was.
  const isOverridden = digest === bundle.spec.digest && !isHeldBack(bundle);
  return isOverridden || digest === rolledBackFrom(bundle);
}

function isHeldBack(bundle: PromotedBundle): boolean {
  return currentReady(bundle)?.status !== "True" && servesBehindGate(bundle);
}

function describeHold(bundle: PromotedBundle): string {
  const { metadata, spec } = bundle;
  const cause = currentReady(bundle)?.message ?? `${shortDigest(spec.digest)} is not checked yet.`;
  return `${metadata.name} still serves ${shortDigest(readyDigest(bundle))}. ${cause}`;
}

function describeDifference(lockfile: Lockfile, bundle: PromotedBundle): string {
  const { name, annotations } = bundle.metadata;
  const served = shortDigest(readyDigest(bundle));
  const own = `this project's lockfile has ${shortDigest(lockfile.digest)}`;
  if (isRolledBack(lockfile, bundle)) return `${name} was rolled back to ${served}, while ${own}.`;
  if (isHeldBack(bundle) && lockfile.digest === bundle.spec.digest) return describeHold(bundle);
  // The annotations are about the spec, which is then not what it serves.
  if (isHeldBack(bundle)) return `${name} serves ${served}, while ${own}.`;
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
