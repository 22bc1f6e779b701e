import type { KubeApi } from "../../core/kube/api.ts";
import { listHistory } from "../../core/resource/history.ts";
import { listBundles } from "../../core/resource/read.ts";
import { revokedDigests } from "../../core/resource/revocation.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import { isWithheld } from "../../core/resource/signer.ts";

/** A resource's history, newest first, with whether each revision can run. */
export async function listRevisions(api: KubeApi, bundle: PromotedBundle) {
  const [entries, bundles] = await Promise.all([listHistory(api, bundle), listBundles(api)]);
  const revoked = revokedDigests(bundles);
  const stateOf = (digest: string, index: number) => {
    if (revoked.has(digest)) return "revoked";
    if (isWithheld(bundle, digest)) return "withheld";
    if (!bundle.status?.revisions?.some((revision) => revision.digest === digest)) return "lost";
    return index === 0 ? "current" : "admitted";
  };
  return entries.map((entry, index) => ({ ...entry, state: stateOf(entry.digest, index) }));
}
