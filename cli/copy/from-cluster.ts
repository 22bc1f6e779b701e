import type { Bundle, Part } from "../../core/bundle/pack.ts";
import { MANIFEST_PATH } from "../../core/bundle/paths.ts";
import { shortDigest } from "../../core/digest.ts";
import { hasKind, PromoteError } from "../../core/error.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { connect } from "../../core/kube/connect.ts";
import { readArtifact } from "../../core/oci/artifact.ts";
import { listHistory } from "../../core/resource/history.ts";
import { ANNOTATIONS } from "../../core/resource/names.ts";
import { listBundles } from "../../core/resource/read.ts";
import { completeDigest, readyDigest } from "../../core/resource/reference.ts";
import { revokedDigests } from "../../core/resource/revocation.ts";
import type { PromotedBundle, Spec } from "../../core/resource/schema.ts";
import { readBundle, type StoredBundle } from "../../core/store/read.ts";
import { openStored } from "../cluster/open-stored.ts";
import { withRepository } from "../registry/open.ts";
import type { CopyOptions } from "./options.ts";
import type { Original } from "./original.ts";

/** A revision of a resource's history, or its spec while that has not been admitted. */
interface Known extends Pick<Spec, "digest" | "lockfile" | "pool" | "source"> {
  resource: PromotedBundle;
  number?: number;
  commit?: string;
  pushedBy?: string;
}

/** `reference` is a resource's name, for what it serves or for its `--revision`, or a digest. */
export async function fromCluster(reference: string, options: CopyOptions): Promise<Original> {
  const api = connect(options);
  const resources = await listBundles(api);
  const named = resources.find(({ metadata }) => metadata.name === reference);
  const known = named
    ? await revisionOf(api, named, options.revision)
    : await withDigest(api, resources, reference, options);
  const { digest, lockfile, pool, source, resource, number, commit, pushedBy } = known;
  refuseRevoked(api, resources, digest);
  const { name, annotations } = resource.metadata;
  // The annotation is about the spec's pusher.
  const isOwners = pushedBy === annotations?.[ANNOTATIONS.pushedBy];
  const personalFilesOf = isOwners ? annotations?.[ANNOTATIONS.personalFilesOf] : undefined;
  return {
    lockfile: {
      ...lockfile,
      options: {
        ...lockfile.options,
        name,
        pool: lockfile.options.pool || pool !== "default" ? pool : undefined,
      },
    },
    source: source?.oci,
    origin: { commit, personalFilesOf },
    cluster: { api, revision: number },
    note: noteOn(known, named !== undefined && options.revision === undefined),
    read: () => read(known, options),
  };
}

/** A revocation holds for a whole namespace, whichever resource carries it. */
export function refuseRevoked(api: KubeApi, resources: PromotedBundle[], digest: string): void {
  if (!revokedDigests(resources).has(digest)) return;
  throw new PromoteError(
    "Revoked",
    `${shortDigest(digest)} is revoked in the namespace "${api.namespace}" of ${api.server}.`,
    { hint: "Copy another revision. `promote history` lists them." },
  );
}

async function revisionOf(api: KubeApi, resource: PromotedBundle, revision: string | undefined) {
  const wanted = revision ?? readyDigest(resource);
  const all = await knownOf(api, resource);
  const digests = all.map(({ digest }) => digest);
  const match =
    all.find(({ number }) => String(number) === wanted) ??
    all[digests.indexOf(completeDigest(digests, wanted) ?? "")];
  if (match) return match;
  throw new PromoteError(
    "unknown_revision",
    `${resource.metadata.name} has no revision "${wanted}".`,
  );
}

async function withDigest(
  api: KubeApi,
  resources: PromotedBundle[],
  reference: string,
  options: CopyOptions,
) {
  const all = (await Promise.all(resources.map((resource) => knownOf(api, resource)))).flat();
  const digest = completeDigest(
    all.map((known) => known.digest),
    reference,
  );
  const [match, ...others] = all.filter((known) => known.digest === digest);
  if (!match) {
    const message = `The namespace "${api.namespace}" has no bundle or revision "${reference}".`;
    throw new PromoteError("bundle_not_found", message);
  }
  const { name } = match.resource.metadata;
  const other = others.find(({ resource }) => resource !== match.resource)?.resource;
  if (!other && options.revision === undefined) return match;
  const message = other
    ? `Both ${name} and ${other.metadata.name} have ${reference}.`
    : "--revision goes with a name, not with a digest.";
  throw new PromoteError("usage", message, {
    hint: `Write: promote copy ${name} --revision ${reference}`,
  });
}

async function knownOf(api: KubeApi, resource: PromotedBundle): Promise<Known[]> {
  const { spec, metadata } = resource;
  const commit = metadata.annotations?.[ANNOTATIONS.commit];
  const pushedBy = metadata.annotations?.[ANNOTATIONS.pushedBy];
  const admitted = (await listHistory(api, resource)).map((entry): Known => {
    // A digest can be pushed again with another lockfile or source, and the spec has the latest.
    return {
      ...entry,
      ...(entry.digest === spec.digest && entry.pool === spec.pool && spec),
      resource,
    };
  });
  return [...admitted, { ...spec, commit, pushedBy, resource }];
}

function noteOn({ resource, digest, number }: Known, isByName: boolean): string | undefined {
  if (number === undefined) return "this digest has not been admitted at the source";
  if (!isByName || digest === resource.spec.digest) return undefined;
  const wanted = shortDigest(resource.spec.digest);
  return `the source's spec has ${wanted}, which is not current there; --revision ${wanted} copies that`;
}

async function read({ digest, source }: Known, options: CopyOptions): Promise<Bundle> {
  try {
    using stored = await openStored([digest], options);
    return asBundle(await readBundle(stored.store, digest));
  } catch (error) {
    if (!source || !hasKind(error, "blob_lost")) throw error;
    const { repository } = source.oci;
    return withRepository(repository, { plainHttp: options.fromPlainHttp }, (from) =>
      readArtifact(from, digest),
    );
  }
}

function asBundle({ digest, manifest, manifestDigest, head, parts }: StoredBundle): Bundle {
  const partOf = (name: string, hash: string, raw: Buffer): Part => {
    return { name, hash, size: raw.length, read: () => [raw] };
  };
  const body = parts.map(({ name, hash, raw }) => partOf(name, hash, raw));
  return { digest, manifest, parts: [partOf(MANIFEST_PATH, manifestDigest, head), ...body] };
}
