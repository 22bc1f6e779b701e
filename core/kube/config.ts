import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { PromoteError } from "../error.ts";
import { type KubeCluster, readConfigFile } from "./config-file.ts";
import { proxyFromEnvironment } from "./proxy.ts";

/** What client-node's `loadFromCluster` calls its context. */
const IN_CLUSTER_CONTEXT = "inClusterContext";

export interface ClusterOptions {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
}

/**
 * Finds the kubeconfig by kubectl's rules. `loadFromDefault` has others: it lets the last file set
 * the context, throws on a missing file or a repeated name, and falls back to localhost:8080.
 */
export function loadKubeConfig(options: ClusterOptions = {}): KubeConfig {
  const candidates = options.kubeconfig
    ? [options.kubeconfig]
    : (process.env.KUBECONFIG || join(homedir(), ".kube", "config")).split(delimiter);
  const files = candidates.filter((file) => existsSync(file)).map(readConfigFile);
  const currentContext =
    options.context || files.find((file) => file.currentContext)?.currentContext;
  const config = new KubeConfig();

  if (!currentContext && !options.kubeconfig && process.env.KUBERNETES_SERVICE_HOST) {
    // No proxy applies here: a harness's HTTPS_PROXY is for its model.
    config.loadFromCluster();
    return config;
  }
  if (files.length === 0) {
    throw new PromoteError("no_kubeconfig", `There is no kubeconfig at ${candidates.join(", ")}.`);
  }
  // Look-ups take the first entry of a name, so concatenation lets the first file win.
  config.loadFromOptions({
    clusters: files.flatMap((file) => file.clusters),
    users: files.flatMap((file) => file.users),
    contexts: files.flatMap((file) => file.contexts),
    currentContext,
  });
  const cluster = usableCluster(config);
  cluster.environmentProxy = proxyFromEnvironment(new URL(cluster.server), process.env);
  return config;
}

/** The name by which `--context` finds this one again. A pod's service account has none. */
export function contextNameOf({ currentContext }: KubeConfig): string | undefined {
  return currentContext === IN_CLUSTER_CONTEXT ? undefined : currentContext;
}

function usableCluster(config: KubeConfig): KubeCluster {
  const context = config.currentContext;
  const cluster = config.getCurrentCluster();
  const refusal = (problem: string) =>
    new PromoteError("no_kubeconfig", `The kubeconfig ${problem}.`);
  if (!context) throw refusal("has no current context");
  if (!cluster) throw refusal(`has no cluster for the context "${context}"`);
  if (!/^https?:/i.test(cluster.server) || !URL.canParse(cluster.server)) {
    throw refusal(`has a server for the cluster "${cluster.name}" that is no HTTP or HTTPS URL`);
  }
  const user = config.getContextObject(context)?.user;
  if (user && !config.getUser(user) && /^https:/i.test(cluster.server)) {
    throw refusal(`has no user "${user}", which the context "${context}" names`);
  }
  return cluster;
}
