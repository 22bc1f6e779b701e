import type { V1Pod } from "@kubernetes/client-node";
import { LIMITS } from "../../core/bundle/limits.ts";
import { PromoteError } from "../../core/error.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { execInPod } from "../../core/kube/pod-stream.ts";
import { WatchCache } from "../../core/kube/watch-cache.ts";
import { GROUP } from "../../core/resource/names.ts";
import type { Revision } from "../../core/resource/schema.ts";
import { PodCache } from "../../core/sandbox/cache.ts";
import { LeafShell, sweepPod } from "../../core/sandbox/leaf-shell.ts";
import { readySandbox, type SandboxPod } from "../../core/sandbox/pod.ts";

const CAP_ANNOTATION = `${GROUP}/max-leaves`;
const DEFAULT_CAP = 1;

export interface Pod extends SandboxPod {
  uid: string;
  /** How many leaves it runs at once. */
  cap: number;
}

/** The pods of every pool, and this process's shells in them. */
export class Pods {
  readonly watch: WatchCache<V1Pod>;
  readonly #api: KubeApi;
  readonly #poolLabel: string;
  readonly #shells = new Map<string, { epoch: string; shell: LeafShell }>();

  constructor(api: KubeApi, poolLabel: string, onError?: (error: unknown) => void) {
    this.#api = api;
    this.#poolLabel = poolLabel;
    this.watch = new WatchCache<V1Pod>(api, api.path("v1", "pods"), {
      query: { labelSelector: poolLabel },
      onError,
      onChange: (_name, current, previous) => {
        const uid = previous?.metadata?.uid;
        if (uid && uid !== current?.metadata?.uid) this.closeShell(uid);
      },
    });
  }

  /** The names of the pools that have a pod, ready or not. */
  pools(): Set<string> {
    const pods = [...this.watch.items.values()];
    return new Set(pods.flatMap((pod) => pod.metadata?.labels?.[this.#poolLabel] ?? []));
  }

  ready(): Pod[] {
    return [...this.watch.items.values()].flatMap((pod) => {
      const sandbox = readySandbox(pod, this.#poolLabel);
      const cap = Number(pod.metadata?.annotations?.[CAP_ANNOTATION]) || DEFAULT_CAP;
      return sandbox ? { ...sandbox, uid: pod.metadata?.uid ?? "", cap } : [];
    });
  }

  /** Shells outlive a leaf but not a sweep, since the leaves before it could have tampered with them. */
  shell(pod: Pod, epoch: string): LeafShell {
    const known = this.#shells.get(pod.uid);
    if (known?.epoch === epoch) return known.shell;
    this.closeShell(pod.uid);
    const shell = new LeafShell(() => this.#exec(pod), { inPod: true });
    this.#shells.set(pod.uid, { epoch, shell });
    return shell;
  }

  closeShell(uid: string): void {
    this.#shells.get(uid)?.shell.close();
    this.#shells.delete(uid);
  }

  close(): void {
    for (const uid of this.#shells.keys()) this.closeShell(uid);
  }

  async sweep(pod: Pod): Promise<void> {
    const { exitCode, output } = await sweepPod(await this.#exec(pod));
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

  #exec({ name, sandboxContainer }: Pod) {
    return execInPod(this.#api, { pod: name, container: sandboxContainer }, ["sh"]);
  }
}
