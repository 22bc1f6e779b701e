import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { readInstallation } from "../../core/installation.ts";
import { type KubeApi, MERGE_PATCH } from "../../core/kube/api.ts";
import { isStatus } from "../../core/kube/api-error.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import { nameSchema } from "../../core/lockfile.ts";
import { bundlesPath } from "../../core/resource/names.ts";
import { findBundle, getBundle, listBundles } from "../../core/resource/read.ts";
import { completeDigest } from "../../core/resource/reference.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import {
  type CheckRequests,
  checkAnnotations,
  pushAnnotations,
  refuseIfRolledBack,
  withdrawSkip,
} from "../cluster/apply.ts";
import { candidateOwner, FIELD_MANAGER } from "../cluster/ownership.ts";
import { goalOf, waitUntilReady } from "../cluster/wait-ready.ts";
import { clusterFlagsOf } from "../output/cases.ts";
import { checksJson, checksRows } from "../output/checks.ts";
import { describePods } from "../output/pods.ts";
import type { Outcome } from "../output/print.ts";
import { Progress } from "../output/progress.ts";
import { table } from "../output/style.ts";
import { projectLockfile } from "../project-lockfile.ts";

interface AcceptOptions extends ClusterOptions, CheckRequests {
  timeout?: number;
}

/** Takes the revision that a resource asks for through its checks, to being current. */
export async function accept(options: AcceptOptions, given?: string): Promise<Outcome> {
  const api = connect(options);
  const [bundle, { poolLabel }] = await Promise.all([choose(api, given), readInstallation(api)]);
  const written = await release(api, bundle, options);
  using progress = new Progress();
  const ready = await waitUntilReady(api, written, {
    poolLabel,
    progress,
    timeoutMs: options.timeout,
    goal: goalOf(options),
    clusterFlags: clusterFlagsOf(options),
  });
  if (options.skipChecks) await withdrawSkip(api, ready.metadata.name);
  const { digest } = ready.spec;
  return {
    json: {
      name: ready.metadata.name,
      digest,
      checks: checksJson(ready),
      pods: ready.status?.pods,
    },
    text: table([["current", digest], ...checksRows(ready), ["pods", describePods(ready)]]),
  };
}

/** Only a name takes whatever was pushed last. A digest or the project must still be that. */
async function choose(api: KubeApi, given: string | undefined): Promise<PromotedBundle> {
  if (given === undefined) {
    const { digest, options } = projectLockfile();
    return requireWanted(await getBundle(api, options.name), digest);
  }
  const named = nameSchema.safeParse(given).success && (await findBundle(api, given));
  if (named) return named;
  const bundles = await listBundles(api);
  const wanted = bundles.map(({ spec }) => spec.digest);
  const digest = completeDigest(wanted, given);
  const [match, other] = bundles.filter(({ spec }) => spec.digest === digest);
  if (match && other) {
    const names = `${match.metadata.name} and ${other.metadata.name}`;
    throw new PromoteError("usage", `Both ${names} ask for ${given}.`, { hint: "Give the name." });
  }
  if (match) return match;
  throw new PromoteError("bundle_not_found", `No bundle has the name "${given}", or asks for it.`, {
    hint: "A later push may have replaced the candidate. `promote status NAME` shows what is wanted.",
  });
}

function requireWanted(bundle: PromotedBundle, digest: string): PromotedBundle {
  const { metadata, spec } = bundle;
  if (spec.digest === digest) return bundle;
  const message = `${metadata.name} asks for ${shortDigest(spec.digest)}, not for ${shortDigest(digest)}.`;
  throw new PromoteError("superseded", message, {
    hint: `Push yours, or take that one with \`promote accept ${shortDigest(spec.digest)}\`.`,
  });
}

async function release(
  api: KubeApi,
  bundle: PromotedBundle,
  options: AcceptOptions,
): Promise<PromotedBundle> {
  const { name, resourceVersion } = bundle.metadata;
  const { digest } = bundle.spec;
  refuseIfRolledBack(bundle, digest);
  const tool = bundle.spec.candidate && candidateOwner(bundle);
  if (tool) {
    throw new PromoteError("managed_elsewhere", `${tool} sets spec.candidate of ${name}.`, {
      hint: "Remove that field in git.",
    });
  }
  const annotations = { ...pushAnnotations({}), ...checkAnnotations(digest, options) };
  try {
    return await api.request(bundlesPath(api, name), {
      method: "PATCH",
      contentType: MERGE_PATCH,
      query: { fieldManager: FIELD_MANAGER },
      // With the version, a candidate that someone has pushed since is not accepted unseen.
      body: { metadata: { resourceVersion, annotations }, spec: { candidate: null } },
    });
  } catch (error) {
    if (!isStatus(error, 409)) throw error;
    return release(api, requireWanted(await getBundle(api, name), digest), options);
  }
}
