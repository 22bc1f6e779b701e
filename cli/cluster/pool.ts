import type { V1Pod } from "@kubernetes/client-node";
import type { KubeApi } from "../../core/kube/api.ts";
import { whyNotReady } from "../../core/sandbox/pod.ts";

export interface PoolPod {
  name: string;
  /** What keeps it from being ready, if anything. */
  notReady: string | undefined;
}

export async function listPool(api: KubeApi, poolLabel: string, pool: string): Promise<PoolPod[]> {
  const pods = await podsOf(api, `${poolLabel}=${pool}`);
  return pods.map((pod) => ({ name: pod.metadata?.name ?? "", notReady: whyNotReady(pod) }));
}

export async function podsOf(api: KubeApi, labelSelector: string, query = {}): Promise<V1Pod[]> {
  const request = { query: { labelSelector, ...query } };
  return (await api.request<{ items: V1Pod[] }>(api.path("v1", "pods"), request)).items;
}
