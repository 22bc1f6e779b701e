import { setTimeout as sleep } from "node:timers/promises";
import type { KubeApi } from "../core/kube/api.ts";
import { ignoreNotFound, isStatus } from "../core/kube/api-error.ts";

interface Lease {
  metadata: { name: string; resourceVersion?: string };
  spec: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
    leaseTransitions?: number;
  };
}

export interface ElectionOptions {
  identity: string;
  leaseSeconds: number;
  onElected(): void;
  /** Must stop all work at once. It is called while a third of the lease is still left. */
  onLost(): void;
  onError(error: unknown): void;
}

const NAME = "promote-operator";

/**
 * Campaigns until `signal` aborts, then hands the Lease back. As in client-go, a Lease expires when
 * this process has seen no change to it for its duration, so the nodes' clocks need not agree.
 */
export async function campaign(api: KubeApi, options: ElectionOptions, signal: AbortSignal) {
  const { identity, leaseSeconds } = options;
  const path = (...name: string[]) => api.path("coordination.k8s.io/v1", "leases", ...name);
  let seen = { version: "", at: 0 };
  let held: Lease | undefined;
  let deadline: NodeJS.Timeout | undefined;

  function isFree({ metadata, spec }: Lease): boolean {
    const version = metadata.resourceVersion ?? "";
    if (version !== seen.version) seen = { version, at: performance.now() };
    if (!spec.holderIdentity || spec.holderIdentity === identity) return true;
    return performance.now() - seen.at > (spec.leaseDurationSeconds ?? leaseSeconds) * 1000;
  }

  async function tryToHold(): Promise<void> {
    const lease = await api.request<Lease>(path(NAME)).catch(ignoreNotFound);
    if (lease && !isFree(lease)) return held && options.onLost();
    const startedAt = performance.now();
    const body = { metadata: lease?.metadata ?? { name: NAME }, spec: heldBy(lease, options) };
    const wasHeld = held !== undefined;
    held = await api.request<Lease>(lease ? path(NAME) : path(), {
      method: lease ? "PUT" : "POST",
      body,
    });
    clearTimeout(deadline);
    deadline = setTimeout(
      options.onLost,
      startedAt + (leaseSeconds * 2000) / 3 - performance.now(),
    );
    if (!wasHeld && !signal.aborted) options.onElected();
  }

  while (!signal.aborted) {
    // A conflict means that the other replica was first.
    await tryToHold().catch((error) => isStatus(error, 409) || options.onError(error));
    await sleep((leaseSeconds * 1000) / 7, undefined, { signal }).catch(() => {});
  }
  clearTimeout(deadline);
  if (!held) return;
  const body = { ...held, spec: { ...held.spec, holderIdentity: "" } };
  await api.request(path(NAME), { method: "PUT", body }).catch(options.onError);
}

function heldBy(
  lease: Lease | undefined,
  { identity, leaseSeconds }: ElectionOptions,
): Lease["spec"] {
  // MicroTime has exactly six decimals.
  const now = new Date().toISOString().replace("Z", "000Z");
  const renewed = { holderIdentity: identity, leaseDurationSeconds: leaseSeconds, renewTime: now };
  if (lease?.spec.holderIdentity === identity) return { ...lease.spec, ...renewed };
  return {
    ...renewed,
    acquireTime: now,
    leaseTransitions: (lease?.spec.leaseTransitions ?? -1) + 1,
  };
}
