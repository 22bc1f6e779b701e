import { shortDigest } from "../../core/digest.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import { describeScores, type Verdicts } from "../../core/resource/checks.ts";
import { getBundle } from "../../core/resource/read.ts";
import { describeSigner } from "../../core/resource/signer.ts";
import { listRevisions } from "../cluster/revisions.ts";
import type { Outcome } from "../output/print.ts";
import { table } from "../output/style.ts";
import { bundleName } from "../project-lockfile.ts";

export async function history(options: ClusterOptions, given?: string): Promise<Outcome> {
  const name = bundleName(given);
  const api = connect(options);
  const revisions = (await listRevisions(api, await getBundle(api, name))).map(
    ({ number, digest, state, checks, pool, readyAt, commit, pushedBy, signer }) => ({
      number,
      digest,
      state,
      checks,
      pool,
      readyAt,
      commit,
      pushedBy,
      signer,
    }),
  );
  const hasSigners = revisions.some(({ signer }) => signer);
  const hasChecks = revisions.some(({ checks }) => checks);
  const rows = revisions.map(
    ({ number, digest, state, checks, pool, readyAt, commit, pushedBy, signer }) => [
      String(number),
      shortDigest(digest),
      state,
      pool,
      readyAt,
      commit?.slice(0, 12) ?? "-",
      pushedBy ?? "-",
      ...(hasSigners ? [signer ? describeSigner(signer) : "-"] : []),
      ...(hasChecks ? [describeVerdicts(checks)] : []),
    ],
  );
  const heading = ["REVISION", "DIGEST", "STATE", "POOL", "READY AT", "COMMIT", "PUSHED BY"];
  if (hasSigners) heading.push("SIGNED BY");
  if (hasChecks) heading.push("CHECKS");
  const text =
    rows.length > 0 ? table([heading, ...rows]) : `${name} has no admitted revision yet.`;
  return { json: { name, revisions }, text };
}

function describeVerdicts({ skipped, started, evals }: Verdicts = {}): string {
  if (skipped) return "skipped";
  if (evals) return describeScores(evals);
  return started ? "started" : "-";
}
