import type { V1Pod } from "@kubernetes/client-node";
import { bytesOf } from "../../core/kube/quantity.ts";
import { LEAVES_ROOT } from "../../core/sandbox/leaf-shell.ts";

/** How much may lie in the leaves' folder before the kubelet evicts the pod, if the pod says. */
export function workspaceBytesOf(pod: V1Pod | undefined, container: string): number | undefined {
  const { volumeMounts = [], resources } =
    pod?.spec?.containers.find(({ name }) => name === container) ?? {};
  const [deepest] = volumeMounts
    .filter(({ mountPath }) => `${LEAVES_ROOT}/`.startsWith(mountPath.replace(/\/?$/, "/")))
    .sort((a, b) => b.mountPath.length - a.mountPath.length);
  const volume = pod?.spec?.volumes?.find(({ name }) => name === deepest?.name);
  const limits = [volume?.emptyDir?.sizeLimit, resources?.limits?.["ephemeral-storage"]]
    .map((quantity) => bytesOf(quantity))
    .filter((bytes) => bytes > 0);
  return limits.length > 0 ? Math.min(...limits) : undefined;
}
