import { setTimeout as sleep } from "node:timers/promises";
import type { V1Deployment } from "@kubernetes/client-node";
import { hasReason, PromoteError } from "../../core/error.ts";
import type { Installation } from "../../core/installation.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { podsOf } from "../../core/kube/pods.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import type { PoolNeeds, Probe } from "../../core/leaf/pool-needs.ts";
import { boundsOf, deploymentName, holdupOf, withHoldup } from "../../core/sandbox/elastic-pool.ts";
import { whyNotReady } from "../../core/sandbox/pod.ts";
import { Progress } from "../output/progress.ts";

const WAKE_MS = 120_000;
const POLL_MS = 200;

/** Gives nothing for a pool that is not elastic. */
export async function readElasticPool(api: KubeApi, installation: Installation, pool: string) {
  if (!installation.elasticPools?.includes(pool)) return undefined;
  const [deployment, pods] = await Promise.all([
    api.request<V1Deployment>(api.path("apps/v1", "deployments", deploymentName(pool))),
    podsOf(api, `${installation.poolLabel}=${pool}`),
  ]);
  const bounds = boundsOf(deployment);
  const ready = pods.filter((pod) => !whyNotReady(pod)).length;
  const replicas = deployment.spec?.replicas ?? 0;
  return bounds && { ...bounds, ready, replicas, holdup: holdupOf(deployment, pods) };
}

/** Has the harness probe a pool. For an elastic one without a pod that starts one, and this waits. */
export async function probeAwake(
  api: KubeApi,
  installation: Installation,
  probe: Probe,
  timeoutMs = WAKE_MS,
): Promise<PoolNeeds> {
  const deadline = Date.now() + timeoutMs;
  const harness = await openHarness(api);
  using progress = new Progress();
  try {
    for (;;) {
      const needs = await harness.probe(probe).catch((error) => {
        if (!hasReason(error, "PoolEmpty")) throw error;
      });
      if (needs) return needs;
      const elastic = await readElasticPool(api, installation, probe.pool);
      const explain = (message: string) => withHoldup(message, elastic?.holdup);
      const isStuck = elastic?.ready === 0 && elastic.holdup?.isFailure;
      if (!elastic || isStuck || Date.now() >= deadline) {
        const message = `The pool "${probe.pool}" has no ready pod to probe.`;
        throw new PromoteError("PoolEmpty", explain(message));
      }
      progress.show(explain(`Waiting for the pool "${probe.pool}" to start a pod.`));
      await sleep(POLL_MS);
    }
  } finally {
    harness.close();
  }
}
