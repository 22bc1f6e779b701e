import type { V1Pod } from "@kubernetes/client-node";
import type { KubeApi } from "../../core/kube/api.ts";
import { whyNotReady } from "../../core/sandbox/pod.ts";

export interface PoolPod {
  name: string;
  /** What keeps it from being ready, if anything. */
  notReady: string | undefined;
}

export async function listPool(api: KubeApi, poolLabel: string, pool: string): Promise<PoolPod[]> {
  const query = { labelSelector: `${poolLabel}=${pool}` };
  const { items } = await api.request<{ items: V1Pod[] }>(api.path("v1", "pods"), { query });
  return items.map((pod) => ({ name: pod.metadata?.name ?? "", notReady: whyNotReady(pod) }));
}
