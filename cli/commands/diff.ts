import type { Manifest } from "../../core/bundle/manifest.ts";
import type { BundleFile } from "../../core/bundle/tar.ts";
import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { describeAdditions, describeBundle } from "../../core/lockfile.ts";
import { buildBundle } from "../build-bundle.ts";
import type { BuildOptions } from "../build-options.ts";
import { type Change, fileChanges, lockfileChanges } from "../changes.ts";
import { committedLockfile } from "../gates.ts";
import type { Outcome } from "../output/print.ts";
import { table } from "../output/style.ts";

interface Options extends BuildOptions, ClusterOptions {
  cluster?: boolean;
  redisUrl?: string;
  exitCode?: boolean;
}

/** A bundle whose files are at hand. */
interface Contents {
  digest: string;
  manifest: Manifest;
  files: BundleFile[];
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
    const [before, after] = await Promise.all([
      fetchContents(from, options),
      fetchContents(to, options),
    ]);
    return { against: "revision", ...compareContents(before, after) };
  }
  const built = buildBundle(options);
  const { bundle, lockfile, configuration } = built;
  const { cluster, namespace, context, kubeconfig, redisUrl } = options;
  if (from === undefined && !(cluster ?? namespace ?? context ?? kubeconfig ?? redisUrl)) {
    const committed = committedLockfile(built);
    const changes = lockfileChanges(committed, lockfile);
    return { against: "lockfile", from: committed.digest, to: bundle.digest, changes };
  }
  const stored = await fetchContents(from ?? lockfile.options.name, options);
  const local = { ...bundle, files: configuration.files };
  return { against: from ? "revision" : "cluster", ...compareContents(stored, local) };
}

async function fetchContents(reference: string, options: Options): Promise<Contents> {
  const { fetchBundle } = await import("../cluster/fetch-bundle.ts");
  const { digest, manifest, parts } = await fetchBundle(reference, options);
  return { digest, manifest, files: parts.flatMap((part) => part.files) };
}

/** Only the cluster has the files themselves, so only this comparison names each one. */
function compareContents(before: Contents, after: Contents) {
  // A lockfile's parts are left out, since the files say more.
  const described = ({ manifest, files }: Contents) => ({
    ...describeBundle(manifest),
    ...describeAdditions(manifest, files),
    options: { name: "", entry: manifest.entry },
  });
  const definitions = lockfileChanges(described(before), described(after)).filter(
    ({ kind }) => kind !== "instructions" && kind !== "memory" && kind !== "file",
  );
  const changes = [...definitions, ...fileChanges(before.files, after.files)];
  return { from: before.digest, to: after.digest, changes };
}
