import type { Manifest } from "../../core/bundle/manifest.ts";
import { refuseUnmet } from "../../core/bundle/requirements.ts";
import { PromoteError } from "../../core/error.ts";
import type { Installation } from "../../core/installation.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { execInPod } from "../../core/kube/pod-stream.ts";
import { podsOf } from "../../core/kube/pods.ts";
import { protocolFor } from "../../core/model-provider.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import { Channel } from "../../core/sandbox/channel.ts";
import { readySandbox } from "../../core/sandbox/pod.ts";

/** Stops a bundle that the cluster could store, and never run. */
export function refuseUnrunnable(installation: Installation, manifest: Manifest): void {
  refuseUnmet(manifest, installation.features, `The cluster's promote ${installation.version}`);
  refuseUnsupportedFormat(installation, manifest.formatVersion);
  if (manifest.claude && installation.modelProvider) protocolFor(installation.modelProvider);
}

export function refuseUnsupportedFormat(
  { formatVersions, version }: Installation,
  format: number,
): void {
  if (formatVersions.includes(format)) return;
  throw new PromoteError(
    "FormatUnsupported",
    `This promote writes bundle format ${format}, and the cluster's ${version} reads ${formatVersions.join(", ")}.`,
    { hint: "Upgrade the chart or the CLI, whichever is older." },
  );
}

/** A mistyped pool must not move a working resource to where nothing runs. */
export async function refuseUnknownPool(
  api: KubeApi,
  installation: Installation,
  pool: string,
  existing: PromotedBundle | undefined,
) {
  const { poolLabel, elasticPools = [] } = installation;
  const isInUse = existing?.spec.pool === pool && Boolean(existing.status?.pods?.total);
  if (isInUse || elasticPools.includes(pool)) return;
  if ((await podsOf(api, `${poolLabel}=${pool}`, { limit: "1" })).length > 0) return;
  const pods = await podsOf(api, poolLabel);
  const others = [...elasticPools, ...pods.map((pod) => pod.metadata?.labels?.[poolLabel])];
  const known = others.length > 0 ? ` It has: ${[...new Set(others)].sort().join(", ")}.` : "";
  throw new PromoteError(
    "unknown_pool",
    `The namespace "${api.namespace}" has no pod in a pool "${pool}".${known}`,
  );
}

/** Asks one ready pod of a pool which of these programs it has. */
export async function probePrograms(
  api: KubeApi,
  poolLabel: string,
  pool: string,
  names: string[],
) {
  const pods = await podsOf(api, `${poolLabel}=${pool}`);
  const pod = pods.map((item) => readySandbox(item, poolLabel)).find(Boolean);
  if (!pod) throw new PromoteError("PoolEmpty", `The pool "${pool}" has no ready pod to probe.`);
  const target = { pod: pod.name, container: pod.sandboxContainer };
  const channel = new Channel(await execInPod(api, target, ["sh"]));
  try {
    const script = 'for name; do command -v "$name" >/dev/null && echo "$name"; done';
    const { output } = await channel.call(["sh", "-c", script, "sh", ...names]);
    return new Set(output.toString().split("\n"));
  } finally {
    channel.close();
  }
}
