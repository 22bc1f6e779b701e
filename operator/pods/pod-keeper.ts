import { hasKind, hasReason, messageOf, PromoteError } from "../../core/error.ts";
import { changesFrom } from "../../core/sandbox/changes.ts";
import type { Copy } from "../../core/sandbox/copy.ts";
import type { SandboxPod } from "../../core/sandbox/pod.ts";
import type { Claims, Want } from "../claims.ts";
import type { Retirements } from "../revisions/retirements.ts";
import type { Problem, Verifier } from "../revisions/verifier.ts";
import type { Cache, World } from "../world.ts";
import { CacheRoom } from "./cache-room.ts";
import { Failures } from "./failures.ts";
import { bestBase, relativesOf } from "./link-base.ts";
import { Spare } from "./spare.ts";

export type Warmth =
  | { state: "warm"; checkedAt: number }
  /** It may well be there, but this operator has not seen so yet. */
  | { state: "checking" }
  | { state: "copying" }
  | { state: "failed"; problem: Problem };

/** A directory in the pod. It counts as warm only once it has `copy`. */
interface Held {
  copy?: Copy;
  /** When it was last known to be intact. 0 if it never was, or is suspect. */
  checkedAt: number;
  damaged?: boolean;
  /** When to ask again whether a leaf still pins it. */
  pinnedUntil?: number;
}

export interface KeeperContext {
  world: World;
  claims: Claims;
  verifier: Verifier;
  retirements: Retirements;
  /** Resolves once the revisions that can make way have retired. */
  retireUnused(): Promise<void>;
  onProgress(): void;
}

type Step = { subject: string; run(cache: Cache): Promise<void> };

/** The subject of failures that concern the pod, not one digest. */
const POD = "pod";
const RELIST_MS = 5 * 60_000;
const PINNED_RETRY_MS = 5000;

/** Keeps one pod's cache as the claims ask. It lives as long as the pod's identity and pool. */
export class PodKeeper {
  readonly pod: SandboxPod;
  /** When the pod was first seen, or last lost a copy: an attempt cannot have begun earlier. */
  busySince = Date.now();
  readonly failures = new Failures();
  /** Absent if the cache has no size limit. */
  readonly room: CacheRoom | undefined;
  readonly #context: KeeperContext;
  readonly #held = new Map<string, Held>();
  readonly #spare = new Spare();
  #cache?: Cache;
  #listedAt?: number;
  #closed = false;

  constructor(pod: SandboxPod, context: KeeperContext) {
    this.pod = pod;
    this.room = CacheRoom.of(pod);
    this.#context = context;
  }

  warmth(digest: string): Warmth {
    const held = this.#held.get(digest);
    const ofPod = this.failures.problem(POD);
    // A lost connection says nothing about the files. A pod that hangs cannot serve them.
    if (held?.copy && ofPod?.reason !== "PodTimeout")
      return { state: "warm", checkedAt: held.checkedAt };
    const problem = ofPod ?? this.failures.problem(digest);
    if (problem) return { state: "failed", problem };
    const unknown = held ? !held.damaged : this.#listedAt === undefined;
    return { state: unknown ? "checking" : "copying" };
  }

  /** Works until nothing is due, choosing again after each step. Gives the time until more is. */
  async sync(): Promise<number> {
    let now = Date.now();
    for (let step = this.#nextStep(now); step && !this.#closed; step = this.#nextStep(now)) {
      await this.#attempt(step);
      this.#context.onProgress();
      now = Date.now();
    }
    const pins = [...this.#held.values()].map(({ pinnedUntil = 0 }) => pinnedUntil);
    const times = [...this.failures.retryTimes(), ...pins, this.#spare.dueAt];
    const waits = times.map((time) => time - now);
    return Math.min(RELIST_MS, ...waits.filter((wait) => wait > 0));
  }

  close(): void {
    this.#closed = true;
    this.#cache?.close();
  }

  /** In order of urgency: what is missing, what is due to be hashed, what is unneeded, then chores. */
  #nextStep(now: number): Step | undefined {
    if (!this.failures.isDue(POD, now)) return undefined;
    const list: Step = { subject: POD, run: (cache) => this.#list(cache) };
    if (this.#listedAt === undefined || this.failures.problem(POD)) return list;

    const { wants, needed } = this.#context.claims.of(this.pod.pool);
    const due = wants.filter(({ digest }) => this.failures.isDue(digest, now));
    const missing = due.filter(({ digest }) => !this.#held.get(digest)?.copy);
    const [awaited] = this.#context.claims
      .awaitedIn(this.pod.pool)
      .flatMap((digest) => missing.filter((each) => each.digest === digest));
    const want =
      awaited ??
      missing[0] ??
      due.find(({ digest, auditSince }) => (this.#held.get(digest)?.checkedAt ?? 0) < auditSince);
    if (want) return { subject: want.digest, run: (cache) => this.#provide(cache, want) };

    for (const [digest, { pinnedUntil = 0 }] of this.#held) {
      if (needed?.has(digest) !== false || pinnedUntil > now || !this.failures.isDue(digest, now))
        continue;
      return { subject: digest, run: (cache) => this.#remove(cache, digest) };
    }
    const listSince = Math.max(now - RELIST_MS + 1, ...wants.map(({ auditSince }) => auditSince));
    return this.#listedAt < listSince ? list : this.#preparation(wants[0], now);
  }

  /** The bundle that changed last is the likeliest to change next. Its own warm-up comes first. */
  #preparation(latest: Want | undefined, now: number): Step | undefined {
    const copy = latest?.current ? this.#held.get(latest.digest)?.copy : undefined;
    if (!copy || !this.#spare.takeIfDue(copy, now)) return undefined;
    return { subject: copy.digest, run: (cache) => cache.prepare(copy) };
  }

  async #attempt({ subject, run }: Step): Promise<void> {
    try {
      // A channel can die while idle, so one that is lost gets a second try before it counts.
      await this.#onCache(run).catch(async (error) => {
        if (!hasReason(error, "ExecFailed") || this.#closed) throw error;
        await this.#onCache(run);
      });
      this.failures.clear((failed) => failed === subject);
    } catch (error) {
      if (this.#closed) return;
      const reason = error instanceof PromoteError ? error.code : "CacheWriteFailed";
      const problem = { reason, message: messageOf(error) };
      const isNew = this.failures.add(hasKind(error, "pod_unreachable") ? POD : subject, problem);
      if (isNew) this.#context.world.report({ kind: "pod-failed", pod: this.pod.name, ...problem });
    }
  }

  async #onCache(run: Step["run"]): Promise<void> {
    if (!this.#cache || this.#cache.closed) {
      this.#spare.forget();
      this.#cache = await this.#context.world.cluster.openCache(this.pod).catch((error) => {
        throw new PromoteError("ExecFailed", messageOf(error));
      });
    }
    if (this.#closed) this.#cache.close();
    else await run(this.#cache);
  }

  async #list(cache: Cache): Promise<void> {
    const startedAt = Date.now();
    const { digests, leftovers } = await cache.list();
    for (const digest of [...this.#held.keys()].filter((held) => !digests.includes(held))) {
      this.#held.delete(digest);
      this.busySince = Date.now();
    }
    for (const digest of digests)
      if (!this.#held.has(digest)) this.#held.set(digest, { checkedAt: 0 });
    // The next listing finds any that resists.
    for (const name of leftovers) await cache.removeEntry(name).catch(() => {});
    const claimed = this.#context.claims.digests();
    this.failures.clear(
      (subject) => subject !== POD && !claimed.has(subject) && !this.#held.has(subject),
    );
    await this.room?.measure(cache);
    this.#listedAt = startedAt;
  }

  #provide(cache: Cache, { digest, copy }: Want): Promise<void> {
    const held = this.#held.get(digest);
    return held && !held.damaged ? this.#audit(cache, copy) : this.#install(cache, copy);
  }

  /** Also hashes the other revisions that are due, since the files that they share are then read once. */
  async #audit(cache: Cache, first: Copy): Promise<void> {
    const checkedAt = Date.now();
    const due = this.#context.claims.of(this.pod.pool).wants.flatMap(({ copy, auditSince }) => {
      const held = this.#held.get(copy.digest);
      return held && !held.damaged && held.checkedAt < auditSince ? copy : [];
    });
    const copies = relativesOf(first, due);
    const damaged = await cache.findDamaged(copies);
    // Copies share files through hard links, so every other one is suspect too.
    if (damaged.length > 0) for (const other of this.#held.values()) other.checkedAt = 0;
    for (const copy of copies) this.#held.set(copy.digest, { copy, checkedAt });
    for (const { digest } of damaged) {
      this.#context.world.report({ kind: "damaged", pod: this.pod.name, digest });
      this.#held.set(digest, { checkedAt: 0, damaged: true });
      this.busySince = Date.now();
    }
  }

  async #install(cache: Cache, copy: Copy): Promise<void> {
    const { world, verifier } = this.#context;
    const { digest } = copy;
    await this.#makeRoom(cache, copy);
    const checkedAt = Date.now();
    const options = {
      base: this.#baseFor(copy),
      distrustBase: !this.pod.isolated,
      freeBytes: this.room?.free,
    };
    const { sentBytes, diskBytes } = await verifier.use(digest, ({ parts }) =>
      cache.install(parts, copy, options),
    );
    this.room?.add(diskBytes);
    this.#held.set(digest, { copy, checkedAt });
    this.#spare.forget();
    const ms = Date.now() - checkedAt;
    world.report({ kind: "installed", pod: this.pod.name, digest, bytes: sentBytes, ms });
  }

  #baseFor(copy: Copy): Copy | undefined {
    const intact = [...this.#held.values()].flatMap(
      (held) => (held.checkedAt > 0 && held.copy) || [],
    );
    return bestBase(copy, intact, this.#spare.digest);
  }

  /** Throws if the copy does not fit even once all that can make way has. */
  async #makeRoom(cache: Cache, copy: Copy): Promise<void> {
    const { room } = this;
    const needed = () => changesFrom(this.#baseFor(copy), copy).diskBytes;
    if (!room || needed() <= room.free) return;
    await room.measure(cache);
    if (needed() <= room.free) return;
    await this.#context.retireUnused();
    for (const digest of [...this.#held.keys()]) await this.#remove(cache, digest);
    await room.measure(cache);
    if (needed() > room.free) throw room.tooSmallFor(needed());
  }

  async #remove(cache: Cache, digest: string): Promise<void> {
    const { world, claims, retirements } = this.#context;
    const { name, pool } = this.pod;
    const held = this.#held.get(digest);
    // No await lies between this check and the retirement. So a resource that claims the digest
    // later waits for the removal, and does not count this pod as warm meanwhile.
    if (!held || claims.of(pool).needed?.has(digest) !== false) return;
    this.#held.set(digest, { checkedAt: 0 });
    if (await retirements.retire({ digest, pool }, () => cache.remove(digest))) {
      this.#held.delete(digest);
      world.report({ kind: "removed", pod: name, digest });
    } else {
      this.#held.set(digest, { ...held, pinnedUntil: Date.now() + PINNED_RETRY_MS });
    }
  }
}
