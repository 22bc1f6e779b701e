import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { messageOf, PromoteError } from "../error.ts";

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
  const files = candidates.filter((file) => existsSync(file)).map(loadFile);
  const config = new KubeConfig();
  if (files.length > 0) {
    // Look-ups take the first entry of a name, so concatenation lets the first file win.
    config.loadFromOptions({
      clusters: files.flatMap((file) => file.clusters),
      users: files.flatMap((file) => file.users),
      contexts: files.flatMap((file) => file.contexts),
      currentContext: options.context ?? files.find((file) => file.currentContext)?.currentContext,
    });
  } else if (process.env.KUBERNETES_SERVICE_HOST && !options.kubeconfig) {
    config.loadFromCluster();
  } else {
    throw new PromoteError("no_kubeconfig", `There is no kubeconfig at ${candidates.join(", ")}.`);
  }
  if (!config.getCurrentCluster()) {
    const context = config.currentContext;
    const problem = context
      ? `has no cluster for the context "${context}"`
      : "has no current context";
    throw new PromoteError("no_kubeconfig", `The kubeconfig ${problem}.`);
  }
  return config;
}

function loadFile(path: string): KubeConfig {
  const config = new KubeConfig();
  try {
    config.loadFromFile(path, { onInvalidEntry: "filter" });
  } catch (error) {
    // A YAML error goes on to quote the file, which holds credentials.
    const [cause] = messageOf(error).split("\n");
    throw new PromoteError("no_kubeconfig", `Cannot read the kubeconfig ${path}: ${cause}`);
  }
  return config;
}
