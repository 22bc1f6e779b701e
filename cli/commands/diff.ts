import type { Manifest } from "../../core/bundle/manifest.ts";
import type { BundleFile } from "../../core/bundle/tar.ts";
import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { describeAdditions, describeBundle, type Lockfile } from "../../core/lockfile.ts";
import { type Built, buildBundle } from "../build-bundle.ts";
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

interface Comparison {
  digest: string;
  changes: Change[];
}

export async function diff(options: Options): Promise<Outcome> {
  const built = buildBundle(options);
  const { cluster, namespace, context, kubeconfig, redisUrl } = options;
  const against =
    (cluster ?? namespace ?? context ?? kubeconfig ?? redisUrl) ? "cluster" : "lockfile";
  const { digest, changes } =
    against === "cluster" ? await withCluster(built, options) : withLockfile(built);
  const same = digest === built.bundle.digest && changes.length === 0;
  const heading = same
    ? `No change from the ${against} (${shortDigest(digest)}).`
    : `From the ${against} (${shortDigest(digest)}) to this machine (${shortDigest(built.bundle.digest)}):`;
  const rows = changes.map(({ change, kind, name }) => [change, kind, name]);
  return {
    json: { against, same, from: digest, to: built.bundle.digest, changes },
    text: [heading, table(rows)].filter(Boolean).join("\n"),
    error:
      options.exitCode && !same
        ? new PromoteError("drift", `This machine differs from the ${against}.`)
        : undefined,
  };
}

function withLockfile(built: Built): Comparison {
  const committed = committedLockfile(built);
  return { digest: committed.digest, changes: lockfileChanges(committed, built.lockfile) };
}

/** Only the cluster has the files themselves, so only this comparison names each one. */
async function withCluster(built: Built, options: Options): Promise<Comparison> {
  const { fetchBundle } = await import("../cluster/fetch-bundle.ts");
  const stored = await fetchBundle(built.lockfile.options.name, options);
  // The lockfile's parts are left out, since the files say more.
  const storedFiles = stored.parts.flatMap((part) => part.files);
  const described = (manifest: Manifest, files: BundleFile[]): Lockfile => ({
    ...built.lockfile,
    ...describeBundle(manifest),
    ...describeAdditions(manifest, files),
    parts: undefined,
    options: { name: built.lockfile.options.name, entry: manifest.entry },
  });
  const definitions = lockfileChanges(
    described(stored.manifest, storedFiles),
    described(built.bundle.manifest, built.configuration.files),
  ).filter(({ kind }) => kind !== "instructions" && kind !== "memory" && kind !== "file");
  const files = fileChanges(storedFiles, built.configuration.files);
  return { digest: stored.digest, changes: [...definitions, ...files] };
}
