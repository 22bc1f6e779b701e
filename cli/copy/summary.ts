import type { KubeApi } from "../../core/kube/api.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import type { Lockfile } from "../../core/lockfile.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import type { Upload } from "../../core/store/upload.ts";
import { clusterFlagsOf } from "../output/cases.ts";
import type { Outcome } from "../output/print.ts";
import { count, formatBytes, table } from "../output/style.ts";
import { describeArrival } from "../push/arrival.ts";
import type { CopyOptions } from "./options.ts";
import type { Original } from "./original.ts";
import type { CopiedArtifact } from "./to-registry.ts";

interface Copied {
  original: Original;
  /** As the target has it. */
  lockfile: Lockfile;
  artifact?: CopiedArtifact;
  cluster?: {
    api: KubeApi;
    target: ClusterOptions;
    upload: Upload;
    resource?: PromotedBundle;
    end: PromotedBundle | string;
  };
}

export function summarizeCopy(copied: Copied, { out, toOci }: CopyOptions): Outcome {
  const { original, lockfile, artifact, cluster } = copied;
  const { digest, options } = lockfile;
  const arrival = cluster && describeArrival(cluster.end, clusterFlagsOf(cluster.target));
  const rows = [
    ["bundle", `${digest} (verified)`],
    ["from", describeOriginal(original)],
    ["note", original.note ?? ""],
    ["registry", artifact ? describeArtifact(artifact, toOci) : ""],
    ...(cluster ? clusterRows(cluster, lockfile) : []),
    ["lockfile", out ?? ""],
    ...(arrival?.rows ?? []),
  ];
  const from = original.cluster
    ? {
        ...placeOf(original.cluster.api),
        name: original.lockfile.options.name,
        revision: original.cluster.revision,
      }
    : original.source;
  return {
    json: {
      name: options.name,
      digest,
      lockfile,
      from,
      note: original.note,
      oci: artifact,
      to: cluster && placeOf(cluster.api),
      uploaded: cluster?.upload,
      ...arrival?.json,
    },
    text: table(rows.filter(([, text]) => text)),
  };
}

function describeOriginal({ cluster, lockfile, source }: Original): string {
  if (!cluster) return source?.repository ?? "";
  const revision = cluster.revision === undefined ? "" : `, revision ${cluster.revision},`;
  return `${lockfile.options.name}${revision} in ${describePlace(cluster.api)}`;
}

function describeArtifact(
  { reference, digest, bytes, signatures }: CopiedArtifact,
  repository?: string,
) {
  const signed = signatures === undefined ? "" : `, ${count(signatures, "signature")} copied`;
  return [reference, `${repository}@${digest}`, `${formatBytes(bytes)} uploaded${signed}`].join(
    "\n",
  );
}

/** Where GitOps has written the spec, that counts, and not what the copy would have written. */
function clusterRows(
  { api, upload, resource }: NonNullable<Copied["cluster"]>,
  { options }: Lockfile,
) {
  const pool = resource?.spec.pool ?? options.pool ?? "default";
  const repository = resource ? resource.spec.source?.oci.repository : options.oci;
  return [
    [
      "to",
      `${options.name} in ${describePlace(api)}, pool "${pool}"\n${formatBytes(upload.bytes)} uploaded`,
    ],
    ["source", repository ?? "none, so only Redis holds it there"],
  ];
}

function describePlace({ namespace, context, server }: KubeApi): string {
  return `the namespace "${namespace}" of ${context ?? server}`;
}

function placeOf({ namespace, context, server }: KubeApi) {
  return { server, context, namespace };
}
