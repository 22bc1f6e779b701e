import { PromoteError } from "../../core/error.ts";
import { nowOrLater } from "../../core/outage.ts";
import { LEAVES_ROOT, type LeafShell } from "../../core/sandbox/leaf-shell.ts";
import { removeWorkspace, type Sandbox } from "../workspace/workspace.ts";
import { heartbeat } from "./heartbeat.ts";
import type { Leases } from "./leases.ts";
import { PodLost } from "./pod-loss.ts";
import { PodMonitor } from "./pod-monitor.ts";
import type { Pod, Pods } from "./pods.ts";
import { SteadyShell } from "./steady-shell.ts";

/** core/sandbox/main.sh counts on it. */
const KEEP_ALIVE_MS = 10_000;

/** What another process needs to clean up after this one. */
export interface LeaseRef {
  id: string;
  uid: string;
  epoch: string;
  pod: string;
}

export interface Lease extends Sandbox {
  ref: LeaseRef;
  /** Aborts if the pod is lost, or the lease lapses, after which the pod may serve someone else. */
  signal: AbortSignal;
  /** Ends the leaf's processes, removes its files and frees its place. */
  release(): Promise<void>;
}

export interface LeaseContext {
  pods: Pods;
  leases: Leases;
  ttlMs: number;
  onFreed(pod: Pod): void;
}

/** A place in a pod that this process holds. It tells Redis and the pod so, until it is released. */
export class HeldLease implements Lease {
  readonly ref: LeaseRef;
  readonly pod: Pod;
  readonly dir: string;
  readonly mirrorKey: string;
  readonly signal: AbortSignal;
  readonly shell: SteadyShell;
  /** The same shell, on which a call fails at the first break. */
  readonly plainShell: LeafShell;
  bundleDir?: string;
  readonly #context: LeaseContext;
  readonly #whileHeld = new DisposableStack();

  constructor(context: LeaseContext, pod: Pod, ref: LeaseRef) {
    const { pods, leases, ttlMs } = context;
    const monitor = this.#whileHeld.use(new PodMonitor(pods, pod));
    const broken = new AbortController();
    this.#context = context;
    this.ref = ref;
    this.pod = pod;
    this.dir = leafDir(ref);
    this.mirrorKey = ref.epoch;
    this.signal = AbortSignal.any([monitor.signal, broken.signal]);
    this.plainShell = pods.shell(pod, ref.epoch);
    this.shell = new SteadyShell(this.plainShell, this.dir, monitor);
    this.#whileHeld.defer(
      heartbeat(
        ttlMs,
        () => leases.renew(pod.uid, ref.id, ttlMs),
        () => broken.abort(new PromoteError("sandbox_lost", `The lease on ${pod.name} lapsed.`)),
      ),
    );
    this.#keepPodAlive((error) => broken.abort(error));
  }

  readonly release = async (): Promise<void> => {
    const { reason } = this.signal;
    const nodeGone = reason instanceof PodLost && reason.lossCause === "node_gone";
    const removed = !nodeGone && (await removeWorkspace(this));
    await this.free(removed && (await this.#clearIfAlone().catch(() => false)));
  };

  /** Frees the place and touches nothing in the pod. One that is not `clean` is swept before reuse. */
  async free(clean: boolean): Promise<void> {
    const { leases, onFreed } = this.#context;
    this.#whileHeld.dispose();
    await nowOrLater(async () => {
      await leases.release(this.ref.uid, this.ref.id, clean);
      onFreed(this.pod);
    });
  }

  /**
   * A leaf that was alone in its pod owns what is around its directory too. This is not tried again after a
   * break, since by then the pod might be someone else's.
   */
  async #clearIfAlone(): Promise<boolean> {
    if (this.pod.cap > 1) return true;
    const state = await this.#context.leases.get(this.ref.uid);
    if (Object.keys(state?.holders ?? {}).join() !== this.ref.id) return false;
    const argv = ["pod_clear", LEAVES_ROOT, this.mirrorKey];
    return (await this.plainShell.call(argv, { timeoutMs: 120_000 })).exitCode === 0;
  }

  /** A pod that is told to stop waits while this goes on. It also finds a dead node between calls. */
  #keepPodAlive(onLost: (error: unknown) => void): void {
    const ended = new AbortController();
    const timer = setTimeout(() => {
      this.shell
        .repeat(["touch", "-c", `${this.dir}/run`], { signal: ended.signal })
        .then(() => ended.signal.aborted || timer.refresh(), onLost);
    }, KEEP_ALIVE_MS);
    this.#whileHeld.defer(() => {
      ended.abort();
      clearTimeout(timer);
    });
  }
}

export function leafDir({ id }: LeaseRef): string {
  return `${LEAVES_ROOT}/${id}`;
}
