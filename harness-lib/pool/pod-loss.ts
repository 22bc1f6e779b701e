import type { V1ContainerStateTerminated, V1Pod } from "@kubernetes/client-node";
import { PromoteError } from "../../core/error.ts";
import type { LossCause } from "../../core/leaf/result.ts";

/** `sandbox_lost`, where the cluster says why. */
export class PodLost extends PromoteError {
  readonly lossCause: LossCause;

  constructor(cause: LossCause, message: string) {
    super("sandbox_lost", message);
    this.lossCause = cause;
  }
}

/** The container that a leaf was started in. */
export interface LeasedContainer {
  name: string;
  id?: string;
}

/** Says why the container is no more, or nothing while it runs. `deleted` is for a last state. */
export function lossOf(
  pod: V1Pod,
  container: LeasedContainer,
  deleted = false,
): PodLost | undefined {
  const { phase, containerStatuses = [] } = pod.status ?? {};
  const status = containerStatuses.find(({ name }) => name === container.name);
  const stopped = status && (status.containerID !== container.id || !status.state?.running);
  if (!deleted && !stopped && phase !== "Failed" && phase !== "Succeeded") return undefined;
  const ending = [status?.state?.terminated, status?.lastState?.terminated].find(
    (each) => each?.containerID === container.id,
  );
  return explainLoss(pod, container, ending, deleted);
}

function explainLoss(
  pod: V1Pod,
  container: LeasedContainer,
  ending: V1ContainerStateTerminated | undefined,
  deleted: boolean,
): PodLost {
  const subject = `The pod ${pod.metadata?.name}`;
  const { reason, message } = pod.status ?? {};
  const disruption = conditionOf(pod, "DisruptionTarget");
  if (ending?.reason === "OOMKilled") {
    const limit = pod.spec?.containers.find(({ name }) => name === container.name)?.resources
      ?.limits?.memory;
    const detail = limit ? `: its limit is ${limit}` : "";
    return new PodLost("out_of_memory", `${subject} ran out of memory${detail}.`);
  }
  // The kubelet gives these reasons to the pods that it stops when its node shuts down.
  const shutDown = reason === "Terminated" || reason === "NodeShutdown";
  if (shutDown || disruption?.reason === "DeletionByPodGC" || isNodeSilent(pod)) {
    return nodeGone(pod);
  }
  if (reason === "Evicted" || disruption?.status === "True") {
    const why = message ?? disruption?.message ?? "";
    return new PodLost("evicted", `${subject} was evicted. ${why}`.trim());
  }
  if (deleted || pod.metadata?.deletionTimestamp) {
    return new PodLost("deleted", `${subject} was deleted, and did not wait for its leaf.`);
  }
  const code = ending ? ` with code ${ending.exitCode}` : "";
  return new PodLost("crashed", `${subject} lost its container, which ended${code}.`);
}

/**
 * When a node stops reporting, the control plane marks its pods as not Ready and leaves the rest of
 * their status. A kubelet does that only for a readiness gate, and says so.
 */
export function isNodeSilent(pod: V1Pod): boolean {
  const ready = conditionOf(pod, "Ready");
  return (
    ready?.status === "False" &&
    ready.reason !== "ReadinessGatesNotReady" &&
    conditionOf(pod, "ContainersReady")?.status === "True"
  );
}

export function nodeGone({ metadata, spec }: V1Pod): PodLost {
  const message = `The node ${spec?.nodeName} is gone, and with it the pod ${metadata?.name}.`;
  return new PodLost("node_gone", message);
}

function conditionOf(pod: V1Pod, type: string) {
  return pod.status?.conditions?.find((condition) => condition.type === type);
}
