import type { V1Container, V1Pod } from "@kubernetes/client-node";
import { digestOf } from "../digest.ts";
import { ANNOTATIONS } from "../resource/names.ts";
import { CACHE_ROOT } from "./paths.ts";

export interface SandboxPod {
  name: string;
  /** Changes when the pod is recreated, or a container that sees the cache restarts. */
  identity: string;
  pool: string;
  /** Where leaves run. */
  sandboxContainer: string;
  /** Where the cache is written. */
  cacheContainer: string;
  /** Whether leaves are unable to write the cache. */
  isolated: boolean;
  /** The hash of what decides the programs and variables that a leaf finds. */
  environment: string;
  /** The size past which the kubelet evicts the pod, as a quantity, if the cache's volume has one. */
  cacheSizeLimit?: string;
}

/** Describes a pod that can serve its pool now; gives nothing for any other. */
export function readySandbox(pod: V1Pod, poolLabel: string): SandboxPod | undefined {
  return whyNotReady(pod) ? undefined : describeSandbox(pod, poolLabel);
}

/** Describes a pod of any pool, whatever its state. */
export function describeSandbox(pod: V1Pod, poolLabel: string): SandboxPod | undefined {
  const { name, uid, labels, annotations } = pod.metadata ?? {};
  const pool = labels?.[poolLabel];
  if (!name || !pool) return undefined;
  const sandboxContainer =
    annotations?.["kubectl.kubernetes.io/default-container"] ?? pod.spec?.containers[0]?.name ?? "";
  const cacheContainer = annotations?.[ANNOTATIONS.cacheContainer] ?? sandboxContainer;
  return {
    name,
    identity: [uid, containerIdOf(pod, sandboxContainer), containerIdOf(pod, cacheContainer)].join(
      " ",
    ),
    pool,
    sandboxContainer,
    cacheContainer,
    isolated: cacheContainer !== sandboxContainer && isReadOnlyCache(pod, sandboxContainer),
    environment: environmentOf(pod, sandboxContainer),
    cacheSizeLimit: sizeLimitOfCache(pod, cacheContainer),
  };
}

export function containerIdOf(pod: V1Pod, container: string): string | undefined {
  return pod.status?.containerStatuses?.find(({ name }) => name === container)?.containerID;
}

/** Says what keeps a pod from being ready, or nothing if it is. */
export function whyNotReady(pod: V1Pod): string | undefined {
  if (pod.metadata?.deletionTimestamp) return "Terminating";
  // The kubelet says this before it stops the containers, and does not delete the pod.
  if (pod.status?.reason === "Evicted") return `Evicted: ${pod.status.message}`;
  const { conditions = [], initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  if (conditions.some(({ type, status }) => type === "Ready" && status === "True"))
    return undefined;
  const cause =
    [...initContainerStatuses, ...containerStatuses].find((status) => status.state?.waiting)?.state
      ?.waiting ?? conditions.find(({ status }) => status === "False");
  return [cause?.reason ?? pod.status?.phase ?? "Pending", cause?.message]
    .filter(Boolean)
    .join(": ");
}

/** A Secret's content does not show in a pod. The restart that brings in a new one does. */
function environmentOf({ metadata, spec, status }: V1Pod, container: string): string {
  const { image, env, envFrom } = spec?.containers.find(({ name }) => name === container) ?? {};
  const imageId = status?.containerStatuses?.find(({ name }) => name === container)?.imageID;
  const { "pod-template-hash": ofDeployment, "controller-revision-hash": ofSet } =
    metadata?.labels ?? {};
  return digestOf(JSON.stringify([image, imageId, env, envFrom, ofDeployment ?? ofSet]));
}

function isReadOnlyCache(pod: V1Pod, sandboxContainer: string): boolean {
  const mounts = mountsOf(pod.spec?.containers.find(({ name }) => name === sandboxContainer));
  const cache = mounts.find(holdsCache);
  // A second mount of the volume, or the cache container's /proc/PID/root, would be a way in.
  return (
    cache !== undefined &&
    !pod.spec?.shareProcessNamespace &&
    mounts.every((mount) => mount.name !== cache.name || mount.readOnly)
  );
}

function sizeLimitOfCache({ spec }: V1Pod, cacheContainer: string): string | undefined {
  const mounts = mountsOf(spec?.containers.find(({ name }) => name === cacheContainer));
  const cache = mounts.find(holdsCache);
  return spec?.volumes?.find(({ name }) => name === cache?.name)?.emptyDir?.sizeLimit;
}

function holdsCache({ mountPath }: { mountPath: string }): boolean {
  return `${CACHE_ROOT}/`.startsWith(withSlash(mountPath));
}

/** Deepest first, since the deepest mount over a path is the one that shows. */
function mountsOf(container: V1Container | undefined) {
  return (container?.volumeMounts ?? []).toSorted(
    (a, b) => b.mountPath.length - a.mountPath.length,
  );
}

function withSlash(path: string): string {
  return path.endsWith("/") ? path : `${path}/`;
}
