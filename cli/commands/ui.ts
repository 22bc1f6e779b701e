import { readInstallation } from "../../core/installation.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import { localRuns } from "../../workflow/journal/source.ts";
import { projectRoot } from "../../workflow/project.ts";
import type { Outcome } from "../output/print.ts";
import { Cluster } from "../ui/cluster.ts";
import { servePage } from "../ui/server.ts";

// The server keeps the process alive until Ctrl-C.

export async function clusterUi(options: ClusterOptions & { port?: number }): Promise<Outcome> {
  const api = connect(options);
  return serve(options.port, new Cluster(api, await readInstallation(api), options.kubeconfig));
}

export function workflowUi({ port }: { port?: number }): Promise<Outcome> {
  return serve(port);
}

async function serve(port = 0, cluster?: Cluster): Promise<Outcome> {
  const url = await servePage({ local: localRuns(projectRoot(".")), cluster }, port);
  return { json: { url }, text: url };
}
