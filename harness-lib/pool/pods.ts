import { EventEmitter } from "node:events";
import type { V1Pod } from "@kubernetes/client-node";
import { LIMITS } from "../../core/bundle/limits.ts";
import { PromoteError } from "../../core/error.ts";
import { type KubeApi, MERGE_PATCH } from "../../core/kube/api.ts";
import { execInPod } from "../../core/kube/pod-stream.ts";
import { WatchCache } from "../../core/kube/watch-cache.ts";
import { GROUP } from "../../core/resource/names.ts";
import type { Revision } from "../../core/resource/schema.ts";
import { PodCache } from "../../core/sandbox/cache.ts";
import { LeafShell, sweepPod } from "../../core/sandbox/leaf-shell.ts";
import {
  containerIdOf,
  describeSandbox,
  type SandboxPod,
  whyNotReady,
} from "../../core/sandbox/pod.ts";

const CAP_ANNOTATION = `${GROUP}/max-leaves`;
const DEFAULT_CAP = 1;
/** Short, since a call survives the loss of its connection. */
const SILENCE_MS = 10_000;

export interface Pod extends SandboxPod {
  uid: string;
  /** How many leaves it runs at once. */
  cap: number;
  /** Of the sandbox container. It changes with a restart. */
  containerId?: string;
}

/** The pods of every pool, and this process's shells in them. */
export class Pods {
  readonly watch: WatchCache<V1Pod>;
  /**
   * Emits a pod's UID with its new state, or with its last one and `true` when it is deleted.
   * Emits `pool` with the name of one whose pods have changed.
   */
  readonly changes = new EventEmitter().setMaxListeners(0);
  readonly #api: KubeApi;
  readonly #poolLabel: string;
  readonly #pools: Set<string>;
  readonly #shells = new Map<string, { epoch: string; shell: LeafShell }>();

  /** `declaredPools` exist even while they have no pod. */
  constructor(
    api: KubeApi,
    poolLabel: string,
    onError?: (error: unknown) => void,
    declaredPools: string[] = [],
  ) {
    this.#api = api;
    this.#poolLabel = poolLabel;
    this.#pools = new Set(declaredPools);
    this.watch = new WatchCache<V1Pod>(api, api.path("v1", "pods"), {
      query: { labelSelector: poolLabel },
      onError,
      onChange: (_name, current, previous) => this.#changed(current, previous),
    });
  }

  /** The names of the pools that are declared, or that this process has seen a pod of. */
  pools(): ReadonlySet<string> {
    return this.#pools;
  }

  /** Whether the watch works, so that what is known of the pods is not stale. */
  isCurrent(): boolean {
    return this.watch.failingSince === undefined;
  }

  /** The pods that may be given a leaf. */
  ready(): Pod[] {
    const pods = [...this.watch.items.values()].filter((pod) => !whyNotReady(pod));
    return pods.flatMap((pod) => this.#describe(pod) ?? []);
  }

  /** A pod in any state. */
  find(uid: string): Pod | undefined {
    const pod = [...this.watch.items.values()].find(({ metadata }) => metadata?.uid === uid);
    return pod && this.#describe(pod);
  }

  stateOf({ name, uid }: Pod): V1Pod | undefined {
    const pod = this.watch.items.get(name);
    return pod?.metadata?.uid === uid ? pod : undefined;
  }

  /** Null removes an annotation. */
  async annotate({ name }: Pod, annotations: Record<string, string | null>): Promise<void> {
    await this.#api.request(this.#api.path("v1", "pods", name), {
      method: "PATCH",
      contentType: MERGE_PATCH,
      body: { metadata: { annotations } },
    });
  }

  /** Shells outlive a leaf but not a sweep, since the leaves before it could have tampered with them. */
  shell(pod: Pod, epoch: string): LeafShell {
    const known = this.#shells.get(pod.uid);
    if (known?.epoch === epoch) return known.shell;
    this.closeShell(pod.uid);
    const shell = this.openShell(pod);
    this.#shells.set(pod.uid, { epoch, shell });
    return shell;
  }

  /** A shell that the caller closes. */
  openShell(pod: Pod): LeafShell {
    return new LeafShell(() => this.#exec(pod), { inPod: true });
  }

  closeShell(uid: string): void {
    this.#shells.get(uid)?.shell.close();
    this.#shells.delete(uid);
  }

  close(): void {
    for (const uid of this.#shells.keys()) this.closeShell(uid);
  }

  async sweep(pod: Pod, stock: string[] = []): Promise<void> {
    const { exitCode, output } = await sweepPod(await this.#exec(pod), stock);
    if (exitCode === 0) return;
    throw new PromoteError("no_sandbox", `cannot be swept: ${output.subarray(0, 200)}`);
  }

  /** Hashes a pod's copy of a bundle, which earlier leaves may have been able to change. */
  async isIntact(pod: Pod, { digest, cacheDigest }: Revision): Promise<boolean> {
    const cache = new PodCache(await this.#exec(pod));
    try {
      return await cache.isIntact({ digest, fingerprint: cacheDigest, bytes: LIMITS.bundleBytes });
    } finally {
      cache.close();
    }
  }

  #changed(current: V1Pod | undefined, previous: V1Pod | undefined): void {
    const { uid, labels } = current?.metadata ?? {};
    const pool = labels?.[this.#poolLabel];
    if (pool) this.#pools.add(pool);
    if (uid) this.changes.emit(uid, current, false);
    if (pool) this.changes.emit("pool", pool);
    const goneUid = previous?.metadata?.uid;
    if (!goneUid || goneUid === uid) return;
    this.changes.emit(goneUid, previous, true);
    this.closeShell(goneUid);
  }

  #describe(pod: V1Pod): Pod | undefined {
    const sandbox = describeSandbox(pod, this.#poolLabel);
    if (!sandbox) return undefined;
    return {
      ...sandbox,
      uid: pod.metadata?.uid ?? "",
      cap: Number(pod.metadata?.annotations?.[CAP_ANNOTATION]) || DEFAULT_CAP,
      containerId: containerIdOf(pod, sandbox.sandboxContainer),
    };
  }

  #exec({ name, sandboxContainer }: Pod) {
    const target = { pod: name, container: sandboxContainer };
    return execInPod(this.#api, target, ["sh"], { silenceMs: SILENCE_MS });
  }
}

/** Refuses a pool that may be mistyped. The operator has seen pods in that of an admitted revision. */
export function requirePool(
  pods: Pick<Pods, "pools">,
  { pool, revision }: { pool: string; revision?: Revision },
): void {
  if (revision || pods.pools().has(pool)) return;
  const known = [...pods.pools()].sort().join(", ") || "none";
  throw new PromoteError("no_sandbox", `There is no pool "${pool}". The pools are: ${known}.`);
}
