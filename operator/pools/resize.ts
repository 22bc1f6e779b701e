import type { V1Deployment, V1Pod } from "@kubernetes/client-node";
import { type KubeApi, MERGE_PATCH } from "../../core/kube/api.ts";
import { ignoreNotFound } from "../../core/kube/api-error.ts";
import { whyNotReady } from "../../core/sandbox/pod.ts";
import type { Store } from "../../core/store/keys.ts";
import {
  closeIdlePods,
  DELETION_COST,
  LEAVING,
  LEAVING_COST,
  type PodUse,
  reopenPods,
} from "../../core/store/pod-places.ts";
import type { Pool } from "./pool-watch.ts";

const FIELD_MANAGER = "promote-operator";

/** Fails with a conflict if the Deployment has changed, since the pool may have become fixed. */
export async function setScale(api: KubeApi, { metadata }: V1Deployment, replicas: number) {
  await api.request(api.path("apps/v1", "deployments", metadata?.name ?? "", "scale"), {
    method: "PATCH",
    contentType: MERGE_PATCH,
    query: { fieldManager: FIELD_MANAGER },
    body: { metadata: { resourceVersion: metadata?.resourceVersion }, spec: { replicas } },
  });
}

/**
 * Whoever sets a field owns it, and a server-side apply that makes the pool fixed again, as Helm's
 * is, would fail with a conflict. So the operator gives up its ownership of `replicas`.
 */
export async function disownScale(api: KubeApi, { metadata }: V1Deployment): Promise<void> {
  const index =
    metadata?.managedFields?.findIndex(({ manager }) => manager === FIELD_MANAGER) ?? -1;
  if (index < 0) return;
  await api.request(api.path("apps/v1", "deployments", metadata?.name ?? ""), {
    method: "PATCH",
    contentType: "application/json-patch+json",
    query: { fieldManager: FIELD_MANAGER },
    body: [
      { op: "replace", path: "/metadata/resourceVersion", value: metadata?.resourceVersion },
      { op: "remove", path: `/metadata/managedFields/${index}` },
    ],
  });
}

/**
 * Shrinks a pool towards `target` by idle pods alone, and gives the scale that it has then. Kubernetes
 * chooses what a Deployment loses, so they are first closed to leaves, and given the lowest cost.
 */
export async function shrink(
  { api, store }: { api: KubeApi; store: Store },
  { deployment, pods, bounds }: Pool,
  target: number,
  uses: Map<string, PodUse>,
): Promise<number> {
  const replicas = deployment.spec?.replicas ?? 0;
  const live = pods.filter(isLive);
  const busy = live.filter((pod) => uses.get(uidOf(pod))?.leaves);
  // Above the maximum even a busy pod has to go, or a long line would keep it for ever. It finishes
  // its leaf first, as in an eviction.
  const atMost = Math.min(replicas, bounds?.max ?? replicas);
  const candidates = costDecides(live, busy) ? inOrderOfRemoval(live, uses) : [];
  const surplus = Math.max(0, live.length - target);
  const closed = await closeIdlePods(store, candidates.map(uidOf), surplus);
  const scale = Math.min(atMost, Math.max(target, live.length - closed.length));
  try {
    const leaving = live.filter((pod) => closed.includes(uidOf(pod)));
    await Promise.all(leaving.map((pod) => markAsLeaving(api, pod)));
    if (scale < replicas) await setScale(api, deployment, scale);
    return scale;
  } catch (error) {
    // Those that were closed before are on their way out, by a write that the watch has yet to show.
    const isNew = (uid: string) => uses.get(uid)?.tenant !== LEAVING;
    await reopenPods(store, closed.filter(isNew));
    throw error;
  }
}

/**
 * Costs are compared only within one ReplicaSet, of which a rollout has two, and a pod that is not
 * ready goes first whatever it costs.
 */
function costDecides(live: V1Pod[], busy: V1Pod[]): boolean {
  const sets = new Set(live.map(({ metadata }) => metadata?.labels?.["pod-template-hash"]));
  return busy.length === 0 || (sets.size === 1 && !busy.some(whyNotReady));
}

/** As the ReplicaSet orders them, and then the longest idle first. */
function inOrderOfRemoval(pods: V1Pod[], uses: Map<string, PodUse>): V1Pod[] {
  const isReady = (pod: V1Pod) => Number(!whyNotReady(pod));
  const costOf = ({ metadata }: V1Pod) => Number(metadata?.annotations?.[DELETION_COST] ?? 0);
  const usedAt = (pod: V1Pod) => uses.get(uidOf(pod))?.usedAt ?? 0;
  return pods.toSorted(
    (a, b) => isReady(a) - isReady(b) || costOf(a) - costOf(b) || usedAt(a) - usedAt(b),
  );
}

async function markAsLeaving(api: KubeApi, { metadata }: V1Pod): Promise<void> {
  if (metadata?.annotations?.[DELETION_COST] === LEAVING_COST) return;
  const body = { metadata: { annotations: { [DELETION_COST]: LEAVING_COST } } };
  await api
    .request(api.path("v1", "pods", metadata?.name ?? ""), {
      method: "PATCH",
      contentType: MERGE_PATCH,
      body,
    })
    .catch(ignoreNotFound);
}

/** Whether its ReplicaSet counts it. */
export function isLive({ metadata, status }: V1Pod): boolean {
  return (
    !metadata?.deletionTimestamp && status?.phase !== "Failed" && status?.phase !== "Succeeded"
  );
}

export function uidOf({ metadata }: V1Pod): string {
  return metadata?.uid ?? "";
}
