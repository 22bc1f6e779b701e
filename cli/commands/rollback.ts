import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { readInstallation } from "../../core/installation.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import { ANNOTATIONS } from "../../core/resource/names.ts";
import { getBundle } from "../../core/resource/read.ts";
import { completeDigest } from "../../core/resource/reference.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import { annotateBundle, applyBundle, pushAnnotations, rolledBackFrom } from "../cluster/apply.ts";
import { managingTool } from "../cluster/ownership.ts";
import { listRevisions } from "../cluster/revisions.ts";
import { waitUntilReady } from "../cluster/wait-ready.ts";
import { describePods } from "../output/pods.ts";
import type { Outcome } from "../output/print.ts";
import { Progress } from "../output/progress.ts";
import { table } from "../output/style.ts";
import { bundleName } from "../project-lockfile.ts";

interface RollbackOptions extends ClusterOptions {
  to?: string;
  release?: boolean;
  timeout?: number;
}

export async function rollback(options: RollbackOptions, given?: string): Promise<Outcome> {
  const name = bundleName(given);
  const api = connect(options);
  const bundle = await getBundle(api, name);
  const { poolLabel } = await readInstallation(api);
  const written = options.release
    ? await hold(api, name, null)
    : await goBack(api, bundle, options.to);
  const progress = new Progress();
  const ready = await waitUntilReady(api, written, {
    poolLabel,
    progress,
    timeoutMs: options.timeout,
  }).finally(() => progress.clear());
  const digest = ready.status?.digest ?? "";
  const held = ready.metadata.annotations?.[ANNOTATIONS.rollbackTo] !== undefined;
  const rows = [
    ["current", digest],
    ["pods", describePods(ready)],
  ];
  const left = bundle.metadata.annotations?.[ANNOTATIONS.rollbackTo] ?? bundle.spec.digest;
  if (!options.release && digest === bundle.status?.digest && digest !== left) {
    const note = `${shortDigest(left)} had not become current, so leaves run what they ran before`;
    rows.push(["unchanged", `${note}; \`--to\` names an earlier revision`]);
  }
  if (held) rows.push(["held", `against any sync, until \`promote rollback ${name} --release\``]);
  return { json: { name, digest, held, pods: ready.status?.pods }, text: table(rows) };
}

/** A GitOps tool would put the spec back, so there the rollback goes into an annotation. */
async function goBack(api: KubeApi, bundle: PromotedBundle, to: string | undefined) {
  const { name, annotations } = bundle.metadata;
  const revision = await chooseRevision(api, bundle, to);
  if (managingTool(bundle) || annotations?.[ANNOTATIONS.rollbackTo]) {
    return hold(api, name, revision.digest === bundle.spec.digest ? null : revision.digest);
  }
  const { lockfile, pool, commit, pushedBy } = revision;
  const { repository: oci, pullSecret } = revision.source?.oci ?? {};
  // An apply removes the annotations that it leaves out, and this one guards personal files.
  const owner = annotations?.[ANNOTATIONS.personalFilesOf];
  const personalFilesOf = pushedBy === annotations?.[ANNOTATIONS.pushedBy] ? owner : undefined;
  return applyBundle(
    api,
    { ...lockfile, options: { ...lockfile.options, name, pool, oci, pullSecret } },
    {
      commit,
      pushedBy,
      personalFilesOf,
      rolledBackFrom: rolledBackFrom(bundle) ?? bundle.spec.digest,
    },
  );
}

function hold(api: KubeApi, name: string, digest: string | null): Promise<PromotedBundle> {
  return annotateBundle(api, name, { ...pushAnnotations({}), [ANNOTATIONS.rollbackTo]: digest });
}

async function chooseRevision(api: KubeApi, bundle: PromotedBundle, to: string | undefined) {
  const { name, annotations } = bundle.metadata;
  const revisions = await listRevisions(api, bundle);
  const runnable = revisions.filter(({ state }) => state === "current" || state === "admitted");
  const refuse = (message: string) => new PromoteError("unknown_revision", message);
  if (to === undefined) {
    // If the spec never became Ready, "the one before" is the current revision.
    const leaving = [bundle.spec.digest, annotations?.[ANNOTATIONS.rollbackTo]];
    const previous = runnable.find(({ digest }) => !leaving.includes(digest));
    if (!previous) throw refuse(`${name} has no earlier revision that can run.`);
    return previous;
  }
  const digests = revisions.map(({ digest }) => digest);
  const match =
    revisions.find(({ number }) => String(number) === to) ??
    revisions[digests.indexOf(completeDigest(digests, to) ?? "")];
  if (!match) throw refuse(`${name} has no revision "${to}".`);
  if (!runnable.includes(match))
    throw refuse(`Revision ${match.number} of ${name} is ${match.state}.`);
  return match;
}
