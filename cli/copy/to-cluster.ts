import type { Bundle } from "../../core/bundle/pack.ts";
import { hasReason, PromoteError } from "../../core/error.ts";
import type { Installation } from "../../core/installation.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import type { LockedOptions, Lockfile } from "../../core/lockfile.ts";
import { parseRepository } from "../../core/oci/name.ts";
import { checkSource } from "../../core/oci/policy.ts";
import { sourceOf } from "../../core/resource/from-lockfile.ts";
import { listBundles } from "../../core/resource/read.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import { uploadBundle } from "../../core/store/upload.ts";
import { applyBundle, mayWriteSpec, nudgeBundle } from "../cluster/apply.ts";
import { refuseUnknownPool, refuseUnrunnable } from "../cluster/checks.ts";
import { Progress } from "../output/progress.ts";
import {
  ownerOf,
  personalIdentity,
  readersOfNamespace,
  refuseReplacing,
} from "../personal-files.ts";
import { awaitArrival } from "../push/arrival.ts";
import { isCandidate } from "../push/candidate.ts";
import type { Session } from "../push/session.ts";
import { locate } from "../resolve/locations.ts";
import { refuseRevoked } from "./from-cluster.ts";
import type { CopyOptions } from "./options.ts";
import type { Original } from "./original.ts";

export type ClusterPlan = Awaited<ReturnType<typeof planForCluster>>;

/** Everything that can refuse a copy to a namespace before a byte is sent. */
export async function planForCluster(
  session: Session,
  original: Original,
  bundle: Bundle,
  options: CopyOptions,
) {
  const { api } = session;
  const { digest } = bundle;
  const name = options.name ?? original.lockfile.options.name;
  const [resources, installation, pushedBy] = await Promise.all([
    listBundles(api),
    session.installation,
    session.user,
  ]);
  const existing = resources.find(({ metadata }) => metadata.name === name);
  refuseSamePlace(session, name, original, options);
  refuseRevoked(api, resources, digest);
  refuseUnrunnable(installation, bundle.manifest);
  const lockfile = {
    ...original.lockfile,
    options: {
      ...original.lockfile.options,
      ...ownSettings(existing),
      ...(options.pool && { pool: options.pool }),
      ...sourceOptions(original, existing, installation, options),
      name,
    },
  };
  const me = personalIdentity({ locations: locate() }, pushedBy);
  const owner =
    (existing?.spec.digest === digest && ownerOf(existing)) ||
    original.origin.personalFilesOf ||
    me;
  const writeSpec = options.apply && mayWriteSpecOf(existing, digest, options);
  if (writeSpec) {
    if (!options.takeOver && ownerOf(existing) !== owner) refuseReplacing(existing, { bundle }, me);
    refuseUnusableSource(lockfile, existing, installation, options);
    const { pool = "default" } = lockfile.options;
    if (options.wait) await refuseUnknownPool(api, installation, pool, existing);
  }
  const candidate = isCandidate({ bundle }, existing, installation, options);
  const personalFilesOf = lockfile.personalFiles ? owner : undefined;
  const origin = { commit: original.origin.commit, pushedBy, personalFilesOf };
  return {
    lockfile,
    /** Who could read personal files there, unless it has them already. */
    newReaders: existing?.spec.digest === digest ? undefined : readersOfNamespace(api.namespace),
    apply: () =>
      writeSpec
        ? applyBundle(api, lockfile, origin, { ...options, candidate })
        : nudgeBundle(api, name, digest, options),
  };
}

/** Uploads what the store lacks, writes the resource, and waits as a push does. */
export async function toCluster(
  session: Session,
  bundle: Bundle,
  plan: ClusterPlan,
  options: CopyOptions & ClusterOptions,
) {
  using progress = new Progress();
  progress.show("Uploading");
  const upload = await uploadBundle(await session.store, bundle, {
    mayStream: true,
    awaitsResource: !options.apply,
  });
  if (!options.apply) return { upload, end: "no resource was applied" };
  const resource = await plan.apply();
  if (!options.wait) return { upload, resource, end: "not waited for" };
  const end = await awaitArrival({ bundle, upload, resource }, session, progress, options);
  return { upload, resource, end };
}

function refuseSamePlace(
  { api }: Session,
  name: string,
  { cluster, lockfile }: Original,
  { toOci }: CopyOptions,
) {
  const isSame = cluster?.api.server === api.server && cluster.api.namespace === api.namespace;
  // With a registry, this gives the resource a durable copy.
  if (!isSame || name !== lockfile.options.name || toOci) return;
  throw new PromoteError(
    "usage",
    `The source and the target are both ${name} in "${api.namespace}".`,
    {
      hint: "Check --to-namespace and --to-context. `promote rollback` makes an earlier revision current.",
    },
  );
}

/** A resource that exists keeps its pool and what it asks of checks: the source cannot loosen them. */
function ownSettings(existing: PromotedBundle | undefined): Partial<LockedOptions> {
  if (!existing) return {};
  const { pool, checks, lockfile } = existing.spec;
  return {
    pool: pool === "default" && !lockfile.options.pool ? undefined : pool,
    checkThreshold: checks?.threshold,
    checkRuns: checks?.runs,
    checkCost: checks?.maxCostUsd,
  };
}

/** A pull Secret belongs to a namespace, so the source's goes along only if the target has one of that name. */
function sourceOptions(
  { source }: Original,
  existing: PromotedBundle | undefined,
  installation: Installation,
  options: CopyOptions,
): Pick<LockedOptions, "oci" | "pullSecret"> {
  const oci = options.source ? (options.toOci ?? source?.repository) : undefined;
  if (!oci) return { oci, pullSecret: undefined };
  const [own, inherited] = [existing?.spec.source?.oci, source].map((each) =>
    each && hostOf(each.repository) === hostOf(oci) ? each : undefined,
  );
  const usable = installation.oci.pullSecrets.find((name) => name === inherited?.pullSecret);
  return { oci, pullSecret: options.pullSecret ?? (own ? own.pullSecret : usable) };
}

function hostOf(repository: string): string {
  return parseRepository(repository).host;
}

function mayWriteSpecOf(
  existing: PromotedBundle | undefined,
  digest: string,
  { takeOver }: CopyOptions,
) {
  try {
    return mayWriteSpec(existing, digest, takeOver);
  } catch (error) {
    if (!hasReason(error, "managed_elsewhere")) throw error;
    const hint =
      "Copy with --no-apply --out FILE and commit `promote manifest FILE`, or pass --take-over.";
    throw new PromoteError(error.code, error.message.replace("this push", "this copy"), { hint });
  }
}

/** The copy must be as safe from the loss of Redis as the original, and as the target's other revisions. */
function refuseUnusableSource(
  lockfile: Lockfile,
  existing: PromotedBundle | undefined,
  installation: Installation,
  options: CopyOptions,
): void {
  const source = sourceOf(lockfile.options);
  const before = existing?.spec.source?.oci.repository;
  const without = "Or pass --no-source, for a copy that only Redis holds.";
  if (!source && before && options.source) {
    const message = `The target keeps its revisions in ${before}, and no registry holds this one.`;
    throw new PromoteError("registry_not_named", message, {
      hint: `Add --to-oci ${before}. ${without}`,
    });
  }
  try {
    if (source) checkSource(source.oci, installation.oci);
  } catch (error) {
    if (!hasReason(error, "RegistryNotAllowed")) throw error;
    const hint = `Add it to the target's oci.allowedRegistries, or name one of those with --to-oci. ${without}`;
    throw new PromoteError(error.code, error.message, { hint });
  }
}
