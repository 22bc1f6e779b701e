import { randomBytes } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { LRUCache } from "lru-cache";
import { messageOf, PromoteError } from "../../core/error.ts";
import { throughOutage } from "../../core/outage.ts";
import type { Revision } from "../../core/resource/schema.ts";
import { LEAVES_ROOT } from "../../core/sandbox/leaf-shell.ts";
import { cachePath } from "../../core/sandbox/paths.ts";
import type { Store } from "../../core/store/keys.ts";
import { removeWorkspace } from "../workspace/workspace.ts";
import { BusyMarks } from "./busy-marks.ts";
import { HeldLease, type Lease, type LeaseContext, type LeaseRef, leafDir } from "./lease.ts";
import { Leases } from "./leases.ts";
import type { Pod, Pods } from "./pods.ts";

const POLL_MS = 250;
/** How long a leaf waits while its pool's pods are ready and none can serve it, or there is no such pool. */
const PATIENCE_MS = 300_000;
/** Until then a pod keeps its shells and git mirrors for the next leaf of the same bundle. */
const SWEEP_IDLE_AFTER_MS = 60_000;

export interface LeaseRequest {
  pool: string;
  /** Absent for a leaf without a bundle. */
  revision?: Revision;
  signal: AbortSignal;
  /** Called once if the pool is found without a ready pod. The leaf waits for one. */
  onNoPod?(): void;
}

interface Place {
  lease: HeldLease;
  mustSweep: boolean;
}

/** Leases places in sandbox pods. Any number of processes may share the pods through one Redis. */
export class SandboxPool {
  readonly #pods: Pods;
  readonly #leases: Leases;
  readonly #marks: BusyMarks;
  readonly #context: LeaseContext;
  readonly #released = new EventEmitter().setMaxListeners(0);
  /** Why a pod could not serve a tenant just now. */
  readonly #unfit = new LRUCache<string, string>({ max: 10_000, ttl: 2000 });

  constructor(pods: Pods, store: Store, { leaseSeconds = 30 } = {}) {
    const ttlMs = leaseSeconds * 1000;
    this.#pods = pods;
    this.#leases = new Leases(store, ttlMs);
    this.#marks = new BusyMarks(pods, this.#leases);
    const onFreed = (pod: Pod) => {
      this.#released.emit(pod.pool);
      this.#marks.review(pod);
    };
    this.#context = { pods, leases: this.#leases, ttlMs, onFreed };
  }

  /** Waits for a place in a pod that holds the revision and serves no other. */
  async lease({ pool, revision, signal, onNoPod }: LeaseRequest): Promise<Lease> {
    const tenant = revision?.digest ?? "unconfigured";
    const fitPods = () => this.#usable(pool).filter(({ uid }) => !this.#unfit.has(uid + tenant));
    let problem = "it has no pod, and the chart does not name it";
    let toldOfNoPod = false;
    for (let hopedAt = Date.now(); Date.now() - hopedAt < PATIENCE_MS; ) {
      signal.throwIfAborted();
      const place = await throughOutage(() => this.#take(pool, tenant, fitPods()), { signal });
      if (place) {
        const { lease } = place;
        try {
          return await this.#confirm(place, revision);
        } catch (error) {
          problem = `${lease.pod.name}: ${messageOf(error)}`;
          this.#unfit.set(lease.pod.uid + tenant, problem);
          await lease.free(true).catch(() => {});
          continue;
        }
      }
      const hasPod = this.#usable(pool).length > 0;
      if (hasPod ? await this.#anyBusy(fitPods()) : this.#pods.pools().has(pool))
        hopedAt = Date.now();
      if (!hasPod && !toldOfNoPod && this.#pods.isCurrent()) {
        toldOfNoPod = true;
        onNoPod?.();
      }
      const pause = AbortSignal.any([signal, AbortSignal.timeout(POLL_MS)]);
      await once(this.#released, pool, { signal: pause }).catch(() => {});
    }
    throw new PromoteError(
      "no_sandbox",
      `The pool "${pool}" cannot run ${tenant} leaves: ${problem}`,
    );
  }

  /** Releases the lease of a process that has died. The pod is swept before it is used again. */
  async release(ref: LeaseRef): Promise<void> {
    const { id, uid, epoch } = ref;
    const state = await this.#leases.get(uid);
    // After a sweep nothing of the leaf is left, and the pod may be someone else's.
    if (state && state.epoch !== epoch) return;
    const pod = this.#pods.find(uid);
    if (pod) await removeWorkspace({ shell: this.#pods.shell(pod, epoch), dir: leafDir(ref) });
    await this.#leases.release(uid, id, false);
    if (pod) this.#context.onFreed(pod);
  }

  /** Sweeps the pods that leaves have used and left, and forgets those that are gone. Call it often. */
  async tidy(): Promise<void> {
    await this.#leases.clock.tick();
    if (!this.#pods.isCurrent()) return;
    const ready = new Map(this.#pods.ready().map((pod) => [pod.uid, pod]));
    for (const [uid, { open, holders, usedAt }] of await this.#leases.list()) {
      const pod = ready.get(uid);
      const inUse = Object.values(holders).some((expiry) => expiry > Date.now());
      const recent =
        open && Object.keys(holders).length === 0 && Date.now() - usedAt < SWEEP_IDLE_AFTER_MS;
      if (!pod) await this.#leases.forget(uid);
      else if (!inUse && !recent) await this.#sweepIdle(pod);
      else this.#marks.review(pod);
    }
  }

  /** While the watch is down, any pod may have been told to stop without this process knowing. */
  #usable(pool: string): Pod[] {
    return this.#pods.isCurrent() ? this.#pods.ready().filter((pod) => pod.pool === pool) : [];
  }

  async #sweepIdle(pod: Pod): Promise<void> {
    const { lease } = (await this.#take(`${pod.pool}/idle`, newId(), [pod])) ?? {};
    if (!lease) return;
    try {
      this.#pods.closeShell(pod.uid);
      await this.#pods.sweep(pod);
      await this.#leases.forget(pod.uid, lease.ref.id);
    } finally {
      await lease.free(false);
    }
  }

  async #take(pool: string, tenant: string, pods: Pod[]): Promise<Place | undefined> {
    if (pods.length === 0) return undefined;
    const id = newId();
    const { ttlMs } = this.#context;
    const candidates = pods.map(({ uid, cap }) => ({ uid, cap }));
    const grant = await this.#leases.acquire({ pool, tenant, holder: id, ttlMs, pods: candidates });
    const pod = pods.find(({ uid }) => uid === grant?.uid);
    if (!grant || !pod) return undefined;
    const ref = { id, uid: pod.uid, epoch: grant.epoch, pod: pod.name };
    return { lease: new HeldLease(this.#context, pod, ref), mustSweep: grant.mustSweep };
  }

  /** Status says that the pool is warm, but only the pod knows that it is. */
  async #confirm({ lease, mustSweep }: Place, revision?: Revision): Promise<Lease> {
    const { pod } = lease;
    lease.bundleDir = revision && cachePath(revision.digest);
    if (mustSweep) await this.#pods.sweep(pod);
    const { exitCode } = await lease.plainShell.call([
      "pod_receive",
      LEAVES_ROOT,
      lease.bundleDir ?? "/",
    ]);
    if (exitCode !== 0) throw new Error("it does not hold the bundle");
    if (mustSweep) {
      if (revision && !pod.isolated && !(await this.#pods.isIntact(pod, revision))) {
        throw new Error("its copy of the bundle was changed");
      }
      if (!(await this.#leases.open(pod.uid, lease.ref.id))) throw new Error("the lease lapsed");
      this.#released.emit(pod.pool);
    }
    if (this.#pods.stateOf(pod)?.metadata?.deletionTimestamp) throw new Error("it is going away");
    lease.signal.throwIfAborted();
    this.#marks.review(pod);
    return lease;
  }

  async #anyBusy(pods: Pod[]): Promise<boolean> {
    if (pods.length === 0) return false;
    const states = await this.#leases.list().catch(() => undefined);
    return pods.some(({ uid }) => states?.get(uid)?.open);
  }
}

function newId(): string {
  return randomBytes(8).toString("hex");
}
