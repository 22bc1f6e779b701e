import { hasReason, PromoteError } from "../../core/error.ts";
import type { Installation } from "../../core/installation.ts";
import type { PushedArtifact } from "../../core/oci/artifact.ts";
import { checkSource } from "../../core/oci/policy.ts";
import { sourceOf } from "../../core/resource/from-lockfile.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import type { Built } from "../build-bundle.ts";
import { formatBytes } from "../output/style.ts";
import type { PushOptions } from "./options.ts";
import { Session } from "./session.ts";

// What every push must know about registries. The client is in oci.ts, which only some load.

/** With a registry, `--no-apply` needs no cluster, and uses one only if an option names it. */
export function isForRegistryAlone({ lockfile }: Built, options: PushOptions): boolean {
  const { apply, kubeconfig, context, namespace, redisUrl } = options;
  const namesCluster = [kubeconfig, context, namespace, redisUrl].some(Boolean);
  return lockfile.options.oci !== undefined && !apply && !namesCluster;
}

/** A push that is to apply the resource fails without a cluster, and does not settle for the registry. */
export function openSession({ lockfile }: Built, options: PushOptions): Session {
  try {
    return new Session(options);
  } catch (error) {
    if (!hasReason(error, "no_kubeconfig") || lockfile.options.oci === undefined) throw error;
    const hint = `${error.hint} To push to the registry alone, pass --no-apply and no cluster option.`;
    throw new PromoteError(error.code, error.message, { hint });
  }
}

/** For a push that writes the spec. Its revision must be as safe from the loss of Redis as it seems. */
export function refuseUnusableSource(
  { lockfile }: Built,
  existing: PromotedBundle | undefined,
  installation: Installation,
  { forget }: PushOptions,
): void {
  const source = sourceOf(lockfile.options);
  const before = existing?.spec.source?.oci.repository;
  if (source) {
    checkSource(source.oci, installation.oci);
  } else if (before && !forget?.includes("oci")) {
    const message = `${lockfile.options.name} keeps its revisions in ${before}, and this push names no registry.`;
    throw new PromoteError("registry_not_named", message);
  }
}

export function describeArtifact(
  { reference, digest, bytes }: PushedArtifact,
  { lockfile: { options }, previousLockfile }: Built,
  isLocked: boolean,
  resource: PromotedBundle | undefined,
): string {
  const lines = [reference, `${options.oci}@${digest}`, `${formatBytes(bytes)} uploaded`];
  if (isLocked && previousLockfile?.options.oci !== options.oci)
    lines.push("the lockfile does not name this repository: give `promote manifest` --oci too");
  if (resource && resource.spec.source?.oci.repository !== options.oci)
    lines.push("the resource does not name this repository: commit `promote manifest`");
  return lines.join("\n");
}
