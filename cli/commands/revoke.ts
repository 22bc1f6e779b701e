import { PromoteError } from "../../core/error.ts";
import { type KubeApi, MERGE_PATCH } from "../../core/kube/api.ts";
import { isStatus } from "../../core/kube/api-error.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import { tagOf } from "../../core/oci/artifact.ts";
import { listHistory } from "../../core/resource/history.ts";
import { ANNOTATIONS, bundlesPath } from "../../core/resource/names.ts";
import { getBundle, listBundles } from "../../core/resource/read.ts";
import { completeDigest, digestsOf } from "../../core/resource/reference.ts";
import { purgedDigests, revokedDigests } from "../../core/resource/revocation.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import type { Outcome } from "../output/print.ts";

interface RevokeOptions extends ClusterOptions {
  purge?: boolean;
  undo?: boolean;
}

/** Only writes annotations, so it works while the harness or the operator is down. */
export async function revoke(options: RevokeOptions, reference: string): Promise<Outcome> {
  const { purge = false, undo = false } = options;
  const api = connect(options);
  const bundles = await listBundles(api);
  const digest = completeDigest(digestsOf(bundles), reference);
  if (!digest || bundles.length === 0) {
    throw new PromoteError("bundle_not_found", `No bundle has a revision "${reference}".`, {
      hint: "Give a digest. `promote history NAME` and `promote leaves list` show them.",
    });
  }
  const owners = bundles.filter((bundle) => digestsOf([bundle]).includes(digest));
  // Leaves may still run a digest that no resource names, and any resource can carry the mark.
  const marked = owners.length > 0 || undo ? owners : bundles;
  await Promise.all(marked.map((bundle) => mark(api, bundle, digest, options)));

  const lines = undo
    ? [`${digest} is no longer revoked. If it was purged, push it again.`]
    : [
        `Revoked ${digest}. New leaves are refused, and queued and running ones cancelled.`,
        ...(purge ? ["The operator erases it once its leaves have stopped."] : []),
        ...(purge ? await copiesInRegistries(api, owners, digest) : []),
        ...(owners.length === 0
          ? ["No bundle has this digest now: check that it is the right one."]
          : []),
        ...owners
          .filter(({ status }) => status?.digest === digest)
          .map(
            ({ metadata: { name } }) =>
              `It was current in ${name}. Push a fix, or run \`promote rollback ${name}\`.`,
          ),
      ];
  const names = marked.map(({ metadata }) => metadata.name);
  return {
    json: { digest, revoked: !undo, purged: purge, bundles: names },
    text: lines.join("\n"),
  };
}

/** The operator only reads registries, so a purge cannot reach these. */
async function copiesInRegistries(api: KubeApi, owners: PromotedBundle[], digest: string) {
  const histories = await Promise.all(owners.map((bundle) => listHistory(api, bundle)));
  const repositories = [...owners.map(({ spec }) => spec), ...histories.flat()].flatMap((each) =>
    each.digest === digest && each.source ? [each.source.oci.repository] : [],
  );
  return [...new Set(repositories)].map(
    (repository) =>
      `The registry keeps its copy. Delete ${repository}:${tagOf(digest)} there, and collect its garbage.`,
  );
}

async function mark(
  api: KubeApi,
  bundle: PromotedBundle,
  digest: string,
  options: RevokeOptions,
): Promise<void> {
  const { name, resourceVersion } = bundle.metadata;
  const revoked = revokedDigests([bundle]).add(digest);
  const purged = purgedDigests([bundle]);
  if (options.purge) purged.add(digest);
  if (options.undo) for (const set of [revoked, purged]) set.delete(digest);
  const annotations = {
    [ANNOTATIONS.revoked]: [...revoked].join(",") || null,
    [ANNOTATIONS.purged]: [...purged].join(",") || null,
  };
  try {
    await api.request(bundlesPath(api, name), {
      method: "PATCH",
      contentType: MERGE_PATCH,
      query: { fieldManager: "promote-revoke" },
      // With the version, someone else's revocation cannot be overwritten.
      body: { metadata: { resourceVersion, annotations } },
    });
  } catch (error) {
    if (!isStatus(error, 409)) throw error;
    await mark(api, await getBundle(api, name), digest, options);
  }
}
