import { shortDigest } from "../../core/digest.ts";
import { messageOf, PromoteError } from "../../core/error.ts";
import { APPLY_PATCH, type KubeApi, MERGE_PATCH } from "../../core/kube/api.ts";
import type { Lockfile } from "../../core/lockfile.ts";
import { resourceFor } from "../../core/resource/from-lockfile.ts";
import { ANNOTATIONS, bundlesPath } from "../../core/resource/names.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import type { Origin } from "./origin.ts";
import { FIELD_MANAGER, managingTool } from "./ownership.ts";

/**
 * Refuses a push that something else would undo or override. Says whether the spec is ours to
 * write: it is not if a GitOps tool has already put this digest there.
 */
export function mayWriteSpec(
  existing: PromotedBundle | undefined,
  digest: string,
  takeOver = false,
): boolean {
  if (!existing) return true;
  const { name } = existing.metadata;
  refuseIfRolledBack(existing, digest);
  const tool = managingTool(existing);
  if (!tool || takeOver) return true;
  if (existing.spec.digest === digest) return false;
  throw new PromoteError(
    "managed_elsewhere",
    `${name} is managed by ${tool}, which would undo this push.`,
  );
}

export function refuseIfRolledBack({ metadata }: PromotedBundle, digest: string): void {
  const rollbackTo = metadata.annotations?.[ANNOTATIONS.rollbackTo];
  if (!rollbackTo || rollbackTo === digest) return;
  throw new PromoteError(
    "RolledBack",
    `${metadata.name} is held at ${shortDigest(rollbackTo)} by a rollback.`,
  );
}

export interface CheckRequests {
  skipChecks?: boolean;
  retryChecks?: boolean;
}

export function applyBundle(
  api: KubeApi,
  lockfile: Lockfile,
  origin: Origin,
  { candidate, ...requests }: CheckRequests & { candidate?: boolean } = {},
): Promise<PromotedBundle> {
  const resource = resourceFor(lockfile);
  const { name } = resource.metadata;
  const rolledBack = origin.rolledBackFrom && `${origin.rolledBackFrom},${lockfile.digest}`;
  const annotations = {
    ...pushAnnotations(origin),
    ...checkAnnotations(lockfile.digest, requests),
    [ANNOTATIONS.rolledBack]: rolledBack,
  };
  const spec = { ...resource.spec, candidate: candidate || undefined };
  return api
    .request<PromotedBundle>(bundlesPath(api, name), {
      method: "PATCH",
      contentType: APPLY_PATCH,
      query: { fieldManager: FIELD_MANAGER, force: "true" },
      body: { ...resource, metadata: { name, annotations }, spec },
    })
    .catch(explainOldCrd);
}

/** For a spec that something else has written: has the operator look at the store again. */
export function nudgeBundle(api: KubeApi, name: string, digest: string, requests: CheckRequests) {
  const annotations = { ...pushAnnotations({}), ...checkAnnotations(digest, requests) };
  return annotateBundle(api, name, annotations);
}

/** An API server refuses a field that its CRD lacks, such as a lockfile's pinned plugins. */
function explainOldCrd(error: unknown): never {
  const [, field] = /\.(spec\S+): field not declared in schema/.exec(messageOf(error)) ?? [];
  if (!field) throw error;
  throw new PromoteError(
    "crd_missing",
    `The cluster's CRD is older than this promote, and has no ${field}.`,
    {
      hint: "Upgrade the chart, with its CRD.",
    },
  );
}

/** The digest that was pushed last, if the spec still is what a rollback put in its place. */
export function rolledBackFrom({ metadata, spec }: PromotedBundle): string | undefined {
  const [from, to] = metadata.annotations?.[ANNOTATIONS.rolledBack]?.split(",") ?? [];
  return to === spec.digest ? from : undefined;
}

/** Sets annotations, or removes those that are null, and touches nothing else. */
export function annotateBundle(
  api: KubeApi,
  name: string,
  annotations: Record<string, string | null | undefined>,
): Promise<PromotedBundle> {
  return api.request(bundlesPath(api, name), {
    method: "PATCH",
    contentType: MERGE_PATCH,
    query: { fieldManager: FIELD_MANAGER },
    body: { metadata: { annotations } },
  });
}

/** For when a skip has done its work. Left in place, it would let the digest through again. */
export async function withdrawSkip(api: KubeApi, name: string): Promise<void> {
  await annotateBundle(api, name, { [ANNOTATIONS.skipChecks]: null });
}

export function pushAnnotations({ commit, pushedBy, personalFilesOf }: Origin) {
  return {
    [ANNOTATIONS.pushedAt]: new Date().toISOString(),
    [ANNOTATIONS.commit]: commit,
    [ANNOTATIONS.pushedBy]: pushedBy,
    [ANNOTATIONS.personalFilesOf]: personalFilesOf,
  };
}

export function checkAnnotations(digest: string, { skipChecks, retryChecks }: CheckRequests) {
  return {
    [ANNOTATIONS.skipChecks]: skipChecks ? digest : undefined,
    [ANNOTATIONS.retryChecksAt]: retryChecks ? new Date().toISOString() : undefined,
  };
}
