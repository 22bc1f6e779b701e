import { hexOf } from "../digest.ts";
import { PromoteError } from "../error.ts";
import type { KubeApi } from "../kube/api.ts";
import { nameSchema } from "../lockfile.ts";
import { findBundle, listBundles } from "./read.ts";
import { revokedDigests } from "./revocation.ts";
import { currentReady, listedRevisions, type PromotedBundle } from "./schema.ts";
import { isWithheld } from "./signer.ts";

// A reference is what a user types for a revision: a PromotedBundle's name, a digest, or the first
// digits of one, as `promote status` prints them.

const DIGITS = /^(?:sha256[:-])?([0-9a-f]{6,64})$/;

/** Gives the digest that a reference means. `digestOfName` chooses among a resource's revisions. */
export async function resolveBundle(
  api: KubeApi,
  reference: string,
  digestOfName = readyDigest,
): Promise<string> {
  const whole = completeDigest([], reference);
  if (whole) return whole;
  // The first digits of a digest have the form of a name too, and the name wins.
  const named = nameSchema.safeParse(reference).success && (await findBundle(api, reference));
  if (named) return digestOfName(named);
  const digest =
    DIGITS.test(reference) && completeDigest(digestsOf(await listBundles(api)), reference);
  if (digest) return digest;
  const message = `The namespace "${api.namespace}" has no bundle or revision "${reference}".`;
  throw new PromoteError("bundle_not_found", message);
}

/** Gives a whole digest as it is, and for the first digits of one the `known` digest that has them. */
export function completeDigest(known: string[], reference: string): string | undefined {
  const [, prefix] = DIGITS.exec(reference) ?? [];
  if (!prefix) return undefined;
  if (prefix.length === 64) return `sha256:${prefix}`;
  const [match, other] = new Set(known.filter((digest) => hexOf(digest).startsWith(prefix)));
  if (!other) return match;
  throw new PromoteError("usage", `Several digests start with ${prefix}. Give more of it.`);
}

/** Every digest that these resources ask for, have admitted or have revoked. */
export function digestsOf(bundles: PromotedBundle[]): string[] {
  const revisions = bundles.flatMap(({ spec, status }) => [spec, ...listedRevisions(status)]);
  return [...revisions.map(({ digest }) => digest), ...revokedDigests(bundles)];
}

/** For looking at a resource whatever its state: what it serves, or else what it asks for. */
export function latestDigest({ spec, status }: PromotedBundle): string {
  return status?.digest ?? spec.digest;
}

/**
 * While a newer spec is not Ready, running the revision before it would look like the new one. A
 * spec that has to pass checks is the exception, since the one before is meant to serve meanwhile.
 */
export function readyDigest(bundle: PromotedBundle): string {
  const { metadata, status } = bundle;
  const ready = currentReady(bundle);
  if (ready?.status === "True" && status?.digest) return status.digest;
  if (status?.digest && (servesBehindGate(bundle) || isBeingRestored(bundle))) return status.digest;
  const cause = ready?.message ?? "The operator has not seen its spec yet.";
  throw new PromoteError(
    "config_not_ready",
    `The bundle "${metadata.name}" is not Ready. ${cause}`,
  );
}

/** Whether the current revision can run, and the spec asks for another that is held to checks or fetched. */
export function servesBehindGate(bundle: PromotedBundle): boolean {
  const { spec, status } = bundle;
  const current = status?.revisions?.[0];
  if (!current || current.digest !== status?.digest) return false;
  if (current.digest === spec.digest && current.pool === spec.pool) return false;
  if (isWithheld(bundle, spec.digest)) return true;
  // The lockfile tells before the operator has read the blob.
  const { evals, runtime, requiredPrograms, env } = spec.lockfile;
  const declaresChecks = [evals, runtime, requiredPrograms, env].some(Boolean);
  // A registry that fails must not stop the revision before.
  if (spec.source) return true;
  return spec.candidate === true || declaresChecks || status.checks?.digest === spec.digest;
}

/** Whether the current revision is on its way from its registry into Redis and the pods. */
function isBeingRestored(bundle: PromotedBundle): boolean {
  const [current] = bundle.status?.revisions ?? [];
  const isCurrent = current?.digest === bundle.spec.digest && current.pool === bundle.spec.pool;
  const reason = currentReady(bundle)?.reason;
  return (
    isCurrent && Boolean(current.repository) && (reason === "Fetching" || reason === "Warming")
  );
}
