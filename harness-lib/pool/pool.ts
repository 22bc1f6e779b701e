import { randomBytes } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { LRUCache } from "lru-cache";
import { messageOf, PromoteError } from "../../core/error.ts";
import type { Revision } from "../../core/resource/schema.ts";
import { LEAVES_ROOT } from "../../core/sandbox/leaf-shell.ts";
import { cachePath } from "../../core/sandbox/paths.ts";
import type { Store } from "../../core/store/keys.ts";
import { removeWorkspace, type Sandbox } from "../workspace/workspace.ts";
import { heartbeat } from "./heartbeat.ts";
import { type Grant, Leases } from "./leases.ts";
import type { Pod, Pods } from "./pods.ts";

const POLL_MS = 250;
/** How long a pool may have no pod that could serve a leaf, as in a rollout. Busy pods do not count. */
const PATIENCE_MS = 120_000;
/** Until then a pod keeps its shells and git mirrors for the next leaf of the same bundle. */
const SWEEP_IDLE_AFTER_MS = 60_000;

/** What another process needs to clean up after this one. */
export interface LeaseRef {
  id: string;
  uid: string;
  epoch: string;
  pod: string;
}

export interface Lease extends Sandbox {
  ref: LeaseRef;
  /** Aborts if the lease lapses, after which the pod may serve someone else. */
  signal: AbortSignal;
  /** Ends the leaf's processes, removes its files and frees its place. */
  release(): Promise<void>;
}

export interface LeaseRequest {
  pool: string;
  /** Absent for a leaf without a bundle. */
  revision?: Revision;
  signal: AbortSignal;
}

/** Leases places in sandbox pods. Any number of processes may share the pods through one Redis. */
export class SandboxPool {
  readonly #pods: Pods;
  readonly #leases: Leases;
  readonly #ttlMs: number;
  readonly #released = new EventEmitter().setMaxListeners(0);
  /** Why a pod could not serve a tenant just now. */
  readonly #unfit = new LRUCache<string, string>({ max: 10_000, ttl: 2000 });

  constructor(pods: Pods, store: Store, { leaseSeconds = 30 } = {}) {
    this.#pods = pods;
    this.#leases = new Leases(store);
    this.#ttlMs = leaseSeconds * 1000;
  }

  /** Waits for a place in a pod that holds the revision and serves no other. */
  async lease({ pool, revision, signal }: LeaseRequest): Promise<Lease> {
    const tenant = revision?.digest ?? "unconfigured";
    let problem = "it has no ready pod";
    for (let lastUsableAt = Date.now(); Date.now() - lastUsableAt < PATIENCE_MS; ) {
      signal.throwIfAborted();
      const pods = this.#pods
        .ready()
        .filter((pod) => pod.pool === pool && !this.#unfit.has(pod.uid + tenant));
      const taken = await this.#take(pool, tenant, pods);
      if (!taken) {
        if (pods.length > 0 && (await this.#anyBusy(pods))) lastUsableAt = Date.now();
        const pause = AbortSignal.any([signal, AbortSignal.timeout(POLL_MS)]);
        await once(this.#released, pool, { signal: pause }).catch(() => {});
        continue;
      }
      const { pod, grant, lease } = taken;
      try {
        return await this.#confirm(
          pod,
          grant,
          { ...lease, bundleDir: revision && cachePath(revision.digest) },
          revision,
        );
      } catch (error) {
        problem = `${pod.name}: ${messageOf(error)}`;
        this.#unfit.set(pod.uid + tenant, problem);
        await lease.release();
      }
    }
    throw new PromoteError(
      "no_sandbox",
      `The pool "${pool}" cannot run ${tenant} leaves: ${problem}`,
    );
  }

  /** Releases a lease, also one whose process has died. */
  async release({ id, uid, epoch }: LeaseRef): Promise<void> {
    const pod = this.#pods.ready().find((each) => each.uid === uid);
    const state = await this.#leases.get(uid).catch(() => undefined);
    // After a sweep nothing of the leaf is left, and the pod may be someone else's.
    if (state && state.epoch !== epoch) return;
    const alone = pod?.cap === 1 && Object.keys(state?.holders ?? {}).join() === id;
    const clean = pod ? await cleanUp(this.#pods.shell(pod, epoch), { id, epoch }, alone) : false;
    await this.#leases.release(uid, id, clean);
    if (pod) this.#released.emit(pod.pool);
  }

  /** Sweeps the pods that leaves have used and left, and forgets those that are gone. Call it often. */
  async tidy(): Promise<void> {
    const ready = new Map(this.#pods.ready().map((pod) => [pod.uid, pod]));
    for (const [uid, { open, holders, usedAt }] of await this.#leases.list()) {
      const pod = ready.get(uid);
      const inUse = Object.values(holders).some((expiry) => expiry > Date.now());
      const recent =
        open && Object.keys(holders).length === 0 && Date.now() - usedAt < SWEEP_IDLE_AFTER_MS;
      if (!pod) await this.#leases.forget(uid);
      else if (!inUse && !recent) await this.#sweepIdle(pod);
    }
  }

  async #sweepIdle(pod: Pod): Promise<void> {
    const taken = await this.#take(`${pod.pool}/idle`, newId(), [pod]);
    if (!taken) return;
    try {
      this.#pods.closeShell(pod.uid);
      await this.#pods.sweep(pod);
      await this.#leases.forget(pod.uid, taken.lease.ref.id);
    } finally {
      await taken.lease.release();
    }
  }

  async #take(pool: string, tenant: string, pods: Pod[]) {
    if (pods.length === 0) return undefined;
    const id = newId();
    const ttlMs = this.#ttlMs;
    const candidates = pods.map(({ uid, cap }) => ({ uid, cap }));
    const grant = await this.#leases.acquire({ pool, tenant, holder: id, ttlMs, pods: candidates });
    const pod = pods.find(({ uid }) => uid === grant?.uid);
    if (!grant || !pod) return undefined;
    const lapsed = new AbortController();
    const stop = heartbeat(
      ttlMs,
      () => this.#leases.renew(pod.uid, id, ttlMs),
      () => lapsed.abort(new PromoteError("sandbox_lost", `The lease on ${pod.name} lapsed.`)),
    );
    const ref = { id, uid: pod.uid, epoch: grant.epoch, pod: pod.name };
    const lease: Lease = {
      ref,
      dir: `${LEAVES_ROOT}/${id}`,
      shell: this.#pods.shell(pod, grant.epoch),
      mirrorKey: grant.epoch,
      signal: lapsed.signal,
      release: () => this.release(ref).finally(stop),
    };
    return { pod, grant, lease };
  }

  /** Status says that the pool is warm, but only the pod knows that it is. */
  async #confirm(
    pod: Pod,
    { mustSweep }: Grant,
    lease: Lease,
    revision?: Revision,
  ): Promise<Lease> {
    if (mustSweep) await this.#pods.sweep(pod);
    const { exitCode } = await lease.shell.call([
      "pod_receive",
      LEAVES_ROOT,
      lease.bundleDir ?? "/",
    ]);
    if (exitCode !== 0) throw new Error("it does not hold the bundle");
    if (!mustSweep) return lease;
    if (revision && !pod.isolated && !(await this.#pods.isIntact(pod, revision))) {
      throw new Error("its copy of the bundle was changed");
    }
    if (!(await this.#leases.open(pod.uid, lease.ref.id))) throw new Error("the lease lapsed");
    this.#released.emit(pod.pool);
    return lease;
  }

  async #anyBusy(pods: Pod[]): Promise<boolean> {
    const states = await this.#leases.list();
    return pods.some(({ uid }) => states.get(uid)?.open);
  }
}

/** Says whether all is gone. A leaf that was `alone` in its pod owns what is around its directory too. */
async function cleanUp(
  shell: Sandbox["shell"],
  { id, epoch }: Pick<LeaseRef, "id" | "epoch">,
  alone: boolean,
): Promise<boolean> {
  const removed = await removeWorkspace({ shell, dir: `${LEAVES_ROOT}/${id}` });
  if (!removed || !alone) return removed;
  const cleared = await shell
    .call(["pod_clear", LEAVES_ROOT, epoch], { timeoutMs: 120_000 })
    .catch(() => undefined);
  return cleared?.exitCode === 0;
}

function newId(): string {
  return randomBytes(8).toString("hex");
}
