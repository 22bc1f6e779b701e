import { randomUUID } from "node:crypto";
import { PromoteError } from "../../core/error.ts";
import { onceForEach } from "../../core/once-for-each.ts";
import { nowOrLater } from "../../core/outage.ts";
import { LEAVES_ROOT, type LeafShell } from "../../core/sandbox/leaf-shell.ts";
import { type Purpose, Stock } from "../workspace/stock.ts";
import { removeWorkspace, type Sandbox } from "../workspace/workspace.ts";
import { heartbeat } from "./heartbeat.ts";
import type { Grant, Leases } from "./leases.ts";
import { PodLost } from "./pod-loss.ts";
import { PodMonitor } from "./pod-monitor.ts";
import type { Pod, Pods } from "./pods.ts";
import { SteadyShell } from "./steady-shell.ts";
import { workspaceBytesOf } from "./workspace-size.ts";

/** core/sandbox/main.sh counts on it. */
const KEEP_ALIVE_MS = 10_000;
const SWEEP = { timeoutMs: 120_000 };
/** The leaves that this process has in a pod share one shell. */
const downloadsThrough = onceForEach((_shell: LeafShell) => new Map<string, Promise<unknown>>());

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
  readonly signal: AbortSignal;
  readonly shell: SteadyShell;
  /** The same shell, on which a call fails at the first break. */
  readonly plainShell: LeafShell;
  bundleDir?: string;
  readonly #context: LeaseContext;
  readonly #grant: Grant;
  /** Until `assign`, it stays whose it was. */
  #stock: Stock;
  readonly #whileHeld = new DisposableStack();
  readonly #keepAlive = new DisposableStack();

  constructor(context: LeaseContext, pod: Pod, ref: LeaseRef, grant: Grant) {
    const { pods, leases, ttlMs } = context;
    const monitor = this.#whileHeld.use(new PodMonitor(pods, pod));
    const broken = new AbortController();
    this.#context = context;
    this.ref = ref;
    this.pod = pod;
    this.dir = leafDir(ref);
    this.#grant = grant;
    // Of a shared pod's stock, nothing outlasts a sweep.
    this.#stock = new Stock(pod.cap > 1 && grant.mustSweep ? undefined : grant.stock);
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

  get hasStock(): boolean {
    return this.#stock.entries.length > 0;
  }

  /** Rids the pod of all that earlier leaves left, but for its intact stock. */
  sweep(): Promise<void> {
    if (this.#grant.restockedFor) return this.#callOrThrow(["pod_resume", LEAVES_ROOT]);
    return this.#context.pods.sweep(this.pod, this.#stock.entries);
  }

  /** The pod may have been chosen with another leaf in mind, so only this decides what the leaf finds. */
  readonly assign = async (purpose: Purpose): Promise<Stock> => {
    const { pods, leases } = this.#context;
    const { pod } = this;
    const { mustSweep, restockedFor } = this.#grant;
    const before = this.#stock;
    const isShared = pod.cap > 1;
    const stock = new Stock(before.serialize(), purpose, {
      volumeBytes: workspaceBytesOf(pods.stateOf(pod), pod.sandboxContainer),
      restockedFor,
      // A leaf that is alone in its pod writes the record once, as it leaves.
      ...(isShared && {
        isShared,
        onChange: (stock) => leases.setStock(pod.uid, this.ref.id, stock),
        readAgain: async () => (await leases.get(pod.uid))?.stock,
        downloads: downloadsThrough(this.plainShell),
      }),
    });
    this.#stock = stock;
    if (isShared) return stock;
    const isOtherSpare = restockedFor && restockedFor !== stock.repository;
    if (isOtherSpare || (stock.repository && !mustSweep)) await pods.sweep(pod, stock.entries);
    else if (stock.entries.length < before.entries.length) {
      await this.#callOrThrow(["pod_narrow", LEAVES_ROOT, ...stock.entries]);
    }
    return stock;
  };

  readonly release = async (): Promise<void> => {
    const { reason } = this.signal;
    const mustRestock = this.pod.cap === 1 && (this.#stock.repository || this.#grant.restockedFor);
    if (mustRestock && !reason && (await this.#isAlone()) && (await this.restock())) return;
    const nodeGone = reason instanceof PodLost && reason.lossCause === "node_gone";
    if (nodeGone) return this.free(false);
    const isShared = this.pod.cap > 1;
    if (!isShared && !mustRestock && (await this.#clear())) return this.free(true);
    await this.free((await removeWorkspace(this)) && isShared);
  };

  /**
   * Sweeps a pod in which nobody else is, has it build a spare tree, and frees the place. It takes a
   * new shell, since a leaf can write to those that were open. If it fails, the place is still held.
   */
  async restock(): Promise<boolean> {
    const { pods, leases } = this.#context;
    const { pod } = this;
    const stock = this.#stock;
    const epoch = randomUUID();
    const argv = ["pod_restock", LEAVES_ROOT, ...stock.nextSpare, ...stock.lastingEntries];
    this.#keepAlive.dispose();
    const result = await pods
      .shell(pod, epoch)
      .call(argv, SWEEP)
      .catch(() => undefined);
    if (result?.exitCode !== 0) return false;
    const state = { stock: stock.serialize(), repository: stock.latest, epoch };
    await this.#free(() => leases.releaseRestocked(pod.uid, this.ref.id, state));
    return true;
  }

  /** Frees the place and touches nothing in the pod. One that is not `clean` is swept before reuse. */
  free(clean: boolean): Promise<void> {
    const stock = this.pod.cap > 1 ? undefined : this.#stock.serialize();
    return this.#free(() => this.#context.leases.release(this.ref.uid, this.ref.id, clean, stock));
  }

  async #free(release: () => Promise<unknown>): Promise<void> {
    this.#keepAlive.dispose();
    this.#whileHeld.dispose();
    await nowOrLater(async () => {
      await release();
      this.#context.onFreed(this.pod);
    });
  }

  async #callOrThrow(argv: string[]): Promise<void> {
    const { exitCode, output } = await this.plainShell.call(argv, SWEEP);
    if (exitCode !== 0) throw new Error(`cannot be swept: ${output.subarray(0, 200)}`);
  }

  async #isAlone(): Promise<boolean> {
    const state = await this.#context.leases.get(this.ref.uid).catch(() => undefined);
    return Object.keys(state?.holders ?? {}).join() === this.ref.id;
  }

  /**
   * Removes a lone leaf's directory, and what is around it, in one call. This is not tried again after a
   * break, since by then the pod might be someone else's.
   */
  async #clear(): Promise<boolean> {
    if (!(await this.#isAlone())) return false;
    const argv = ["pod_leave", this.dir, LEAVES_ROOT, ...this.#stock.entries];
    const result = await this.plainShell.call(argv, SWEEP).catch(() => undefined);
    return result?.exitCode === 0;
  }

  /** A pod that is told to stop waits while this goes on. It also finds a dead node between calls. */
  #keepPodAlive(onLost: (error: unknown) => void): void {
    const ended = new AbortController();
    const timer = setTimeout(() => {
      this.shell
        .repeat(["touch", "-c", `${this.dir}/run`], { signal: ended.signal })
        .then(() => ended.signal.aborted || timer.refresh(), onLost);
    }, KEEP_ALIVE_MS);
    this.#keepAlive.defer(() => {
      ended.abort();
      clearTimeout(timer);
    });
  }
}

export function leafDir({ id }: LeaseRef): string {
  return `${LEAVES_ROOT}/${id}`;
}
