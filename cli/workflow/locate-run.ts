import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import * as z from "zod";
import { hasReason, PromoteError } from "../../core/error.ts";
import { readJsonFile } from "../../core/json-file.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import type { HarnessClient } from "../../core/leaf/client.ts";
import { ClusterRuns } from "../../workflow/journal/cluster-runs.ts";
import { findRun, hasRun, runsDir } from "../../workflow/journal/runs.ts";
import type { RunState } from "../../workflow/journal/state.ts";
import { makeIgnoredDir, projectRoot } from "../../workflow/project.ts";

/** The run that this project last started in a cluster, so that `last` is never a teammate's. */
const lastDetachedSchema = z.object({
  runId: z.string(),
  at: z.number(),
  kubeconfig: z.string().optional(),
  context: z.string().optional(),
  namespace: z.string(),
});

export interface Cluster {
  api: KubeApi;
  harness: HarnessClient;
  options: ClusterOptions;
}

export type Located = { local: RunState } | { cluster: Cluster; runId: string };

/** Looks in the project, and then in the cluster. The caller closes the cluster's `harness`. */
export async function locateRun(given: ClusterOptions, wanted: string): Promise<Located> {
  const root = projectRoot(".");
  const detached = readJsonFile(lastDetachedFile(root), lastDetachedSchema).value;
  if (hasRun(root, wanted)) {
    const local = await findRun(root, wanted);
    if (wanted !== "last" || !detached || detached.at < local.startedAt) return { local };
  }
  const own = detached && (wanted === "last" || wanted === detached.runId) ? detached : undefined;
  const notHere = `No run matches "${wanted}" in ${runsDir(root)}`;
  if (wanted === "last" && !own) throw new PromoteError("run_not_found", `${notHere}.`);
  const options = own && !namesCluster(given) ? own : given;
  return locateInCluster(options, own?.runId ?? wanted).catch((error) => {
    if (!isWithoutCluster(error) || namesCluster(options)) throw error;
    throw new PromoteError(
      "run_not_found",
      `${notHere}, and there is no cluster to ask. ${error.message}`,
    );
  });
}

async function locateInCluster(options: ClusterOptions, wanted: string): Promise<Located> {
  const cluster = await openCluster(options);
  try {
    return { cluster, runId: await new ClusterRuns(cluster.harness.jobs).idOf(wanted) };
  } catch (error) {
    cluster.harness.close();
    throw error;
  }
}

/** Kubernetes' client is loaded only here, since local runs have no use for it. */
export async function openCluster({
  kubeconfig,
  context,
  namespace,
}: ClusterOptions): Promise<Cluster> {
  const { connect } = await import("../../core/kube/connect.ts");
  const { openHarness } = await import("../../core/leaf/open-harness.ts");
  const options = { kubeconfig, context, namespace };
  const api = connect(options);
  return { api, harness: await openHarness(api), options };
}

export function namesCluster({ kubeconfig, context, namespace }: ClusterOptions): boolean {
  return Boolean(kubeconfig || context || namespace);
}

/** Someone who runs workflows only on their own machine has no installation. */
export function isWithoutCluster(error: unknown): boolean {
  return hasReason(error, "no_kubeconfig") || hasReason(error, "not_installed");
}

export function rememberDetached({ api, options }: Cluster, runId: string): void {
  const root = projectRoot(".");
  const { context, namespace } = api;
  const kubeconfig = options.kubeconfig && resolve(options.kubeconfig);
  try {
    makeIgnoredDir(runsDir(root));
    writeFileSync(
      lastDetachedFile(root),
      JSON.stringify({ runId, at: Date.now(), kubeconfig, context, namespace }),
    );
  } catch {
    // The run has started, and in a folder that is read-only its id still finds it.
  }
}

function lastDetachedFile(root: string): string {
  return join(runsDir(root), ".last-detached.json");
}
