import { randomBytes } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { LRUCache } from "lru-cache";
import { messageOf, PromoteError } from "../../core/error.ts";
import { throughOutage } from "../../core/outage.ts";
import type { Revision } from "../../core/resource/schema.ts";
import { LEAVES_ROOT } from "../../core/sandbox/leaf-shell.ts";
import { cachePath } from "../../core/sandbox/paths.ts";
import { NO_BUNDLE } from "../../core/store/demand.ts";
import type { Store } from "../../core/store/keys.ts";
import { repositoryId } from "../workspace/stock.ts";
import { removeWorkspace } from "../workspace/workspace.ts";
import { BusyMarks } from "./busy-marks.ts";
import { HeldLease, type Lease, type LeaseContext, type LeaseRef, leafDir } from "./lease.ts";
import { Leases } from "./leases.ts";
import type { Pod, Pods } from "./pods.ts";

const POLL_MS = 250;
/** How long a leaf waits while its pool's pods are ready and none can serve it, or there is no such pool. */
const PATIENCE_MS = 300_000;
/** A pod that could not serve a tenant is left alone for twice as long each time. A new pod soon can. */
const SHUN_MS = { first: 50, most: 2000 };
/** How long it is remembered that a tenant could not be served, once nobody asks. */
const MEMORY_MS = 10_000;
/** Until then a pod keeps its shells for the next leaf of the same bundle. */
const SWEEP_IDLE_AFTER_MS = 60_000;
/** How long a pod that has been swept and has had no leaf since keeps its stock. */
const KEEP_STOCK_MS = 60 * 60_000;

export interface PlaceRequest {
  pool: string;
  /** Absent for a leaf without a bundle. */
  revision?: Revision;
  repoUrl?: string;
}

export interface LeaseRequest extends PlaceRequest {
  signal: AbortSignal;
  /** Called once if the pool is found without a ready pod. The leaf waits for one. */
  onNoPod?(): void;
}

/** A place that is held, in a pod that has yet to say that it can serve the leaf. */
export interface Offer {
  /** Call it once. If the pod cannot, it frees the place, and gives nothing or throws as `offer` does. */
  confirm(): Promise<Lease | undefined>;
}

interface Place {
  lease: HeldLease;
  mustSweep: boolean;
}

/** Leases places in sandbox pods. Any number of processes may share the pods through one Redis. */
export class SandboxPool {
  /**
   * Emits `room` with a pool's name when a place may have become free in it. Emits `unusable` with a
   * message, once, when a ready pod keeps failing to take a tenant's leaves.
   */
  readonly changes = new EventEmitter().setMaxListeners(0);
  readonly #pods: Pods;
  readonly #leases: Leases;
  readonly #marks: BusyMarks;
  readonly #context: LeaseContext;
  /** By pod and tenant: how long the pod is shunned, and until when. */
  readonly #shunned = new LRUCache<string, { ms: number; until: number }>({
    max: 10_000,
    ttl: MEMORY_MS,
  });
  /** By pool and tenant: since when no pod could serve it, and why. */
  readonly #hopeless = new LRUCache<string, { since: number; problem?: string }>({
    max: 10_000,
    ttl: MEMORY_MS,
    updateAgeOnGet: true,
  });

  constructor(pods: Pods, store: Store, { leaseSeconds = 30 } = {}) {
    const ttlMs = leaseSeconds * 1000;
    this.#pods = pods;
    this.#leases = new Leases(store, ttlMs);
    this.#marks = new BusyMarks(pods, this.#leases);
    const onFreed = (pod: Pod) => {
      this.changes.emit("room", pod.pool);
      this.#marks.review(pod);
    };
    this.#context = { pods, leases: this.#leases, ttlMs, onFreed };
    pods.changes.on("pool", (pool) => this.changes.emit("room", pool));
  }

  /** Waits for a place in a pod that holds the revision and serves no other. */
  async lease({ signal, onNoPod, ...request }: LeaseRequest): Promise<Lease> {
    for (let toldOfNoPod = false; ; ) {
      signal.throwIfAborted();
      const offer = await throughOutage(() => this.offer(request), { signal });
      const lease = await offer?.confirm();
      if (lease) return lease;
      if (offer) continue;
      if (!toldOfNoPod && this.#hasNoPod(request.pool)) {
        toldOfNoPod = true;
        onNoPod?.();
      }
      const pause = AbortSignal.any([signal, AbortSignal.timeout(POLL_MS)]);
      await once(this.changes, "room", { signal: pause }).catch(() => {});
    }
  }

  /** Takes a place if one is free now. Throws `no_sandbox` when there has long been no hope of one. */
  async offer({ pool, revision, repoUrl }: PlaceRequest): Promise<Offer | undefined> {
    const tenant = revision?.digest ?? NO_BUNDLE;
    const key = `${pool}/${tenant}`;
    const { since = Date.now(), problem } = this.#hopeless.get(key) ?? {};
    const giveUpIfOverdue = (cause: string) => {
      if (Date.now() - since < PATIENCE_MS) return;
      throw new PromoteError(
        "no_sandbox",
        `The pool "${pool}" cannot run ${tenant} leaves: ${cause}`,
      );
    };
    const usable = this.#usable(pool);
    const fit = usable.filter(({ uid }) => !this.#isShunned(uid + tenant));
    const place = await this.#take(pool, tenant, fit, repoUrl);
    if (!place) {
      const hasHope = usable.length > 0 ? await this.#anyBusy(fit) : this.#pods.pools().has(pool);
      this.#hopeless.set(key, { since: hasHope ? Date.now() : since, problem });
      if (!hasHope) giveUpIfOverdue(problem ?? "it has no pod, and the chart does not name it");
      return undefined;
    }
    const confirm = async () => {
      const { pod } = place.lease;
      try {
        const lease = await this.#confirm(place, revision);
        this.#hopeless.delete(key);
        return lease;
      } catch (error) {
        const problem = `${pod.name}: ${messageOf(error)}`;
        this.#hopeless.set(key, { since, problem });
        this.#shun(pod, tenant, problem);
        await place.lease.free(true).catch(() => {});
        giveUpIfOverdue(problem);
        return undefined;
      }
    };
    return { confirm };
  }

  /** How many more leaves the pool might take now. Gives nothing if it has no ready pod. */
  async freePlaces(pool: string): Promise<number | undefined> {
    if (this.#hasNoPod(pool)) return undefined;
    const states = await this.#leases.list();
    let free = 0;
    for (const { uid, cap } of this.#usable(pool)) {
      const { open = false, holders = {} } = states.get(uid) ?? {};
      const taken = Object.values(holders).filter((expiry) => expiry > Date.now()).length;
      if (taken === 0 || open) free += Math.max(0, cap - taken);
    }
    return free;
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
    for (const [uid, { open, holders, usedAt, restockedFor }] of await this.#leases.list()) {
      const pod = ready.get(uid);
      const inUse = Object.values(holders).some((expiry) => expiry > Date.now());
      const isRestocked = restockedFor !== undefined;
      const idleMs = isRestocked ? KEEP_STOCK_MS : SWEEP_IDLE_AFTER_MS;
      const recent =
        (open || isRestocked) && Object.keys(holders).length === 0 && Date.now() - usedAt < idleMs;
      if (!pod) await this.#leases.forget(uid);
      else if (!inUse && !recent) await this.#sweepIdle(pod, !isRestocked);
      else this.#marks.review(pod);
    }
  }

  /** While the watch is down, any pod may have been told to stop without this process knowing. */
  #usable(pool: string): Pod[] {
    return this.#pods.isCurrent() ? this.#pods.ready().filter((pod) => pod.pool === pool) : [];
  }

  #hasNoPod(pool: string): boolean {
    return this.#pods.isCurrent() && this.#usable(pool).length === 0;
  }

  #isShunned(key: string): boolean {
    return (this.#shunned.get(key)?.until ?? 0) > performance.now();
  }

  #shun({ uid, pool }: Pod, tenant: string, problem: string): void {
    const before = this.#shunned.get(uid + tenant)?.ms;
    const ms = before ? Math.min(before * 2, SHUN_MS.most) : SHUN_MS.first;
    this.#shunned.set(uid + tenant, { ms, until: performance.now() + ms });
    setTimeout(() => this.changes.emit("room", pool), ms + 1).unref();
    if (ms === SHUN_MS.most && ms !== before) {
      this.changes.emit("unusable", `A ready pod cannot take ${tenant} leaves. ${problem}`);
    }
  }

  async #sweepIdle(pod: Pod, keepsStock: boolean): Promise<void> {
    const { lease } = (await this.#take(`${pod.pool}/idle`, newId(), [pod])) ?? {};
    if (!lease || (keepsStock && lease.hasStock && (await lease.restock()))) return;
    try {
      this.#pods.closeShell(pod.uid);
      await this.#pods.sweep(pod);
      await this.#leases.forget(pod.uid, lease.ref.id);
    } finally {
      await lease.free(false);
    }
  }

  async #take(
    pool: string,
    tenant: string,
    pods: Pod[],
    repoUrl?: string,
  ): Promise<Place | undefined> {
    if (pods.length === 0) return undefined;
    const id = newId();
    const { ttlMs } = this.#context;
    const candidates = pods.map(({ uid, cap }) => ({ uid, cap }));
    const repository = repoUrl && repositoryId(repoUrl);
    const claim = { pool, tenant, holder: id, ttlMs, pods: candidates, repository };
    const grant = await this.#leases.acquire(claim);
    const pod = pods.find(({ uid }) => uid === grant?.uid);
    if (!grant || !pod) return undefined;
    const ref = { id, uid: pod.uid, epoch: grant.epoch, pod: pod.name };
    return { lease: new HeldLease(this.#context, pod, ref, grant), mustSweep: grant.mustSweep };
  }

  /** Status says that the pool is warm, but only the pod knows that it is. */
  async #confirm({ lease, mustSweep }: Place, revision?: Revision): Promise<Lease> {
    const { pod } = lease;
    lease.bundleDir = revision && cachePath(revision.digest);
    if (mustSweep) await lease.sweep();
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
      this.changes.emit("room", pod.pool);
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

export function noPodNotice(pool: string): string {
  return `The pool "${pool}" has no ready pod. The leaf waits for one.`;
}

function newId(): string {
  return randomBytes(8).toString("hex");
}
