import { ANNOTATIONS } from "./names.ts";
import type { PromotedBundle } from "./schema.ts";

// Revocations are annotations, which a GitOps sync leaves alone. One on any resource counts for the
// whole namespace, since a leaf names only a digest.

/** The digests that no leaf may run. A purged digest is revoked too. */
export function revokedDigests(bundles: Iterable<PromotedBundle>): Set<string> {
  return listed(bundles, ANNOTATIONS.revoked, ANNOTATIONS.purged);
}

/** The digests that the operator also erases from the store. */
export function purgedDigests(bundles: Iterable<PromotedBundle>): Set<string> {
  return listed(bundles, ANNOTATIONS.purged);
}

function listed(bundles: Iterable<PromotedBundle>, ...keys: string[]): Set<string> {
  const values = [...bundles].flatMap(({ metadata }) =>
    keys.map((key) => metadata.annotations?.[key] ?? ""),
  );
  return new Set(values.flatMap((value) => value.match(/sha256:[0-9a-f]{64}/g) ?? []));
}
