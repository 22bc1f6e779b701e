import type { KubeApi } from "../../core/kube/api.ts";
import { podsOf } from "../../core/kube/pods.ts";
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
