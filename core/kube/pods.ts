import type { V1Pod } from "@kubernetes/client-node";
import type { KubeApi, Query } from "./api.ts";

export async function podsOf(
  api: KubeApi,
  labelSelector: string,
  query: Query = {},
): Promise<V1Pod[]> {
  const request = { query: { labelSelector, ...query } };
  return (await api.request<{ items: V1Pod[] }>(api.path("v1", "pods"), request)).items;
}
