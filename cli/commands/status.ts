import { shortDigest } from "../../core/digest.ts";
import { formatScore } from "../../core/evals/score.ts";
import { readInstallation } from "../../core/installation.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import { isReason, reasons } from "../../core/reasons/index.ts";
import { getBundle, listBundles } from "../../core/resource/read.ts";
import { currentReady, type PromotedBundle } from "../../core/resource/schema.ts";
import { describeSigner } from "../../core/resource/signer.ts";
import { listPool } from "../cluster/pool.ts";
import { clusterFlagsOf } from "../output/cases.ts";
import { checksJson, describeFailedCases, finishedCases } from "../output/checks.ts";
import { describeFailure } from "../output/pods.ts";
import type { Outcome } from "../output/print.ts";
import { table } from "../output/style.ts";

export function status(options: ClusterOptions, name?: string): Promise<Outcome> {
  const api = connect(options);
  return name === undefined ? listAll(api) : explainOne(api, name, clusterFlagsOf(options));
}

async function listAll(api: KubeApi): Promise<Outcome> {
  const bundles = (await listBundles(api)).map(describe);
  const rows = bundles.map(({ name, ready, pods, digest, message }) => [
    name,
    ready ? "True" : "False",
    pods?.summary ?? "",
    digest ? shortDigest(digest) : "",
    message,
  ]);
  const text =
    rows.length > 0
      ? table([["NAME", "READY", "WARM", "DIGEST", "STATUS"], ...rows])
      : `There is no PromotedBundle in the namespace "${api.namespace}".`;
  return { json: { bundles }, text };
}

async function explainOne(api: KubeApi, name: string, clusterFlags: string): Promise<Outcome> {
  const bundle = await getBundle(api, name);
  const { poolLabel } = await readInstallation(api);
  const pool = await listPool(api, poolLabel, bundle.spec.pool);
  const state = describe(bundle);
  const notWarm = [
    ...(state.pods?.failures ?? []),
    ...pool.flatMap(({ name, notReady }) =>
      notReady ? [{ pod: name, reason: "NotReady", message: notReady }] : [],
    ),
  ];
  const { warm = 0, total = 0, failures = [] } = state.pods ?? {};
  const unlisted = total - warm - failures.length;
  const alsoWithheld = state.withheld.filter(({ message }) => message !== state.message);
  const codes = [
    state.reason,
    ...state.conditions.map(({ reason }) => reason),
    ...state.withheld.map(({ reason }) => reason),
    ...notWarm.map(({ reason }) => reason),
  ];
  const remedies = [...new Set(codes)]
    .filter(isReason)
    .map((code) => `${code}: ${reasons[code].remedy}`);
  const scores = finishedCases(bundle).map((each) => [
    each.passed ? "pass" : "FAIL",
    formatScore(each.score),
    each.name,
  ]);
  const rows = [
    ["name", name],
    ["ready", `${state.ready ? "True" : "False"}: ${state.message}`],
    ...state.conditions
      .filter(({ type }) =>
        ["Verified", "Checked", "Restorable", "Isolated", "CacheFull"].includes(type),
      )
      .map(({ type, status, message }) => [type.toLowerCase(), `${status}: ${message}`]),
    ["cases", table(scores)],
    ["failed", describeFailedCases(bundle, clusterFlags).join("\n")],
    ["digest", state.digest ?? "none admitted yet"],
    ["signed by", state.signer ? describeSigner(state.signer) : ""],
    ["wanted", state.digest === bundle.spec.digest ? "" : bundle.spec.digest],
    ["withheld", alsoWithheld.map(({ message }) => message).join("\n")],
    ["path", bundle.status?.path ?? ""],
    ["pods", `${warm}/${total} warm in the pool "${bundle.spec.pool}"`],
    ["not warm", notWarm.map(describeFailure).join("\n")],
    [
      "",
      unlisted > 0
        ? `${unlisted} more are waiting for the blob, being warmed, or past the first 20 failures`
        : "",
    ],
    ["remedy", remedies.join("\n")],
  ];
  return { json: { ...state, notWarm }, text: table(rows.filter(([, value]) => value)) };
}

function describe(bundle: PromotedBundle) {
  const { metadata, spec, status } = bundle;
  const ready = currentReady(bundle);
  return {
    name: metadata.name,
    pool: spec.pool,
    ready: ready?.status === "True",
    reason: ready?.reason ?? "operator_silent",
    message: ready?.message ?? "The operator has not seen this spec yet.",
    digest: status?.digest,
    signer: status?.revisions?.find(({ digest }) => digest === status.digest)?.signer,
    wantedDigest: spec.digest,
    pods: status?.pods,
    conditions: status?.conditions ?? [],
    revisions: status?.revisions ?? [],
    candidates: status?.candidates ?? [],
    withheld: status?.withheld ?? [],
    checks: checksJson(bundle),
  };
}
