import { hexOf } from "../digest.ts";
import { PromoteError } from "../error.ts";
import type { KubeApi } from "../kube/api.ts";
import { bundlesPath } from "../resource/names.ts";
import { conditionOf, type PromotedBundle } from "../resource/schema.ts";

/**
 * Turns what a user gives as `--bundle` into a configRef: a PromotedBundle's name, a digest, or the
 * first digits of one, as `promote status` prints them.
 */
export async function resolveBundle(api: KubeApi, reference: string): Promise<string> {
  if (/^sha256:[0-9a-f]{64}$/.test(reference)) return reference;
  const { items } = await api.request<{ items: PromotedBundle[] }>(bundlesPath(api));
  const named = items.find(({ metadata }) => metadata.name === reference);
  if (named) return currentDigest(named);

  const [, prefix] = /^(?:sha256[:-])?([0-9a-f]{7,64})$/.exec(reference) ?? [];
  const digests = items
    .flatMap(({ status }) => status?.revisions ?? [])
    .map(({ digest }) => digest);
  const [match, other] = new Set(
    digests.filter((each) => prefix && hexOf(each).startsWith(prefix)),
  );
  if (other)
    throw new PromoteError("usage", `Several digests start with ${prefix}. Give more of it.`);
  if (match) return match;
  const message = `The namespace "${api.namespace}" has no bundle or revision "${reference}".`;
  throw new PromoteError("bundle_not_found", message);
}

/** While a newer spec is not Ready, running the revision before it would look like the new one. */
function currentDigest({ metadata, status }: PromotedBundle): string {
  const seen = status?.observedGeneration === metadata.generation;
  const ready = seen ? conditionOf(status, "Ready") : undefined;
  if (ready?.status === "True" && status?.digest) return status.digest;
  const cause = ready?.message ?? "The operator has not seen its spec yet.";
  throw new PromoteError(
    "config_not_ready",
    `The bundle "${metadata.name}" is not Ready. ${cause}`,
  );
}
