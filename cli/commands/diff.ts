import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { buildBundle } from "../build-bundle.ts";
import type { BuildOptions } from "../build-options.ts";
import { type Change, lockfileChanges } from "../changes.ts";
import { committedLockfile } from "../gates.ts";
import type { Outcome } from "../output/print.ts";
import { table } from "../output/style.ts";

interface Options extends BuildOptions, ClusterOptions {
  cluster?: boolean;
  redisUrl?: string;
  exitCode?: boolean;
}

interface Comparison {
  against: "lockfile" | "cluster" | "revision";
  from: string;
  to: string;
  changes: Change[];
}

/** Compares the second reference, or else this machine, with the first, the cluster or the lockfile. */
export async function diff(options: Options, from?: string, to?: string): Promise<Outcome> {
  const comparison = await compare(options, from, to);
  const { against, changes } = comparison;
  const same = comparison.from === comparison.to && changes.length === 0;
  const before = from ?? `the ${against}`;
  const after = to ?? "this machine";
  const withDigest = (label: string, digest: string) =>
    digest.includes(label) ? shortDigest(digest) : `${label} (${shortDigest(digest)})`;
  const heading = same
    ? `No change from ${withDigest(before, comparison.from)}.`
    : `From ${withDigest(before, comparison.from)} to ${withDigest(after, comparison.to)}:`;
  const rows = changes.map(({ change, kind, name }) => [change, kind, name]);
  return {
    json: { ...comparison, same },
    text: [heading, table(rows)].filter(Boolean).join("\n"),
    error:
      options.exitCode && !same
        ? new PromoteError("drift", `${to ?? "This machine"} differs from ${before}.`)
        : undefined,
  };
}

async function compare(options: Options, from?: string, to?: string): Promise<Comparison> {
  if (from !== undefined && to !== undefined) {
    const { compareRevisions } = await import("../cluster/compare.ts");
    return { against: "revision", ...(await compareRevisions(from, to, options)) };
  }
  const built = buildBundle(options);
  built.results.save();
  const { bundle, lockfile } = built;
  const { cluster, namespace, context, kubeconfig, redisUrl } = options;
  if (from === undefined && !(cluster ?? namespace ?? context ?? kubeconfig ?? redisUrl)) {
    const committed = committedLockfile(built);
    const changes = lockfileChanges(committed, lockfile);
    return { against: "lockfile", from: committed.digest, to: bundle.digest, changes };
  }
  const { compareWithBuild } = await import("../cluster/compare.ts");
  const compared = await compareWithBuild(from ?? lockfile.options.name, built, options);
  return { against: from ? "revision" : "cluster", ...compared };
}
