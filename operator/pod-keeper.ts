import { hasReason, messageOf, PromoteError } from "../core/error.ts";
import type { Copy } from "../core/sandbox/cache.ts";
import type { SandboxPod } from "../core/sandbox/pod.ts";
import type { Claims, Want } from "./claims.ts";
import { backoffMs } from "./queue.ts";
import type { Retirements } from "./retirements.ts";
import type { Problem, Verifier } from "./verifier.ts";
import type { Cache, World } from "./world.ts";

export type Warmth =
  | { state: "warm"; checkedAt: number }
  /** It may well be there, but this operator has not seen so yet. */
  | { state: "checking" }
  | { state: "copying" }
  | { state: "failed"; problem: Problem };

/** A directory in the pod. It counts as warm only once it has `copy`. */
interface Held {
  copy?: Copy;
  checkedAt: number;
  damaged?: boolean;
}

interface Failure {
  problem: Problem;
  attempts: number;
  retryAt: number;
}

export interface KeeperContext {
  world: World;
  claims: Claims;
  verifier: Verifier;
  retirements: Retirements;
  onProgress(pod: SandboxPod): void;
}

type Step = { subject: string; run(cache: Cache): Promise<void> };

/** The subject of failures that concern the pod, not one digest. */
const POD = "pod";
const RELIST_MS = 5 * 60_000;
const PINNED_RETRY_MS = 5000;

/** Keeps one pod's cache as the claims ask. It lives as long as the pod's identity and pool. */
export class PodKeeper {
  readonly pod: SandboxPod;
  /** When the pod was first seen, or last found damaged: an attempt cannot have begun earlier. */
  busySince = Date.now();
  readonly #context: KeeperContext;
  readonly #held = new Map<string, Held>();
  readonly #failures = new Map<string, Failure>();
  /** When to ask again about a digest that only a pin keeps. */
  readonly #pinned = new Map<string, number>();
  #cache?: Cache;
  #listedAt?: number;
  #closed = false;

  constructor(pod: SandboxPod, context: KeeperContext) {
    this.pod = pod;
    this.#context = context;
  }

  warmth(digest: string): Warmth {
    const held = this.#held.get(digest);
    const ofPod = this.#failures.get(POD)?.problem;
    // A lost connection says nothing about the files. A pod that hangs cannot serve them.
    if (held?.copy && ofPod?.reason !== "PodTimeout")
      return { state: "warm", checkedAt: held.checkedAt };
    const problem = ofPod ?? this.#failures.get(digest)?.problem;
    if (problem) return { state: "failed", problem };
    const unknown = held ? !held.damaged : this.#listedAt === undefined;
    return { state: unknown ? "checking" : "copying" };
  }

  /** Works until nothing is due, choosing again after each step. Gives the time until more is. */
  async sync(): Promise<number> {
    let now = Date.now();
    for (let step = this.#nextStep(now); step && !this.#closed; step = this.#nextStep(now)) {
      await this.#attempt(step);
      this.#context.onProgress(this.pod);
      now = Date.now();
    }
    const retries = [...this.#failures.values()].map(({ retryAt }) => retryAt);
    const waits = [...retries, ...this.#pinned.values()].map((time) => time - now);
    return Math.min(RELIST_MS, ...waits.filter((wait) => wait > 0));
  }

  retryNow(): void {
    for (const failure of this.#failures.values()) failure.retryAt = 0;
  }

  close(): void {
    this.#closed = true;
    this.#cache?.close();
  }

  #nextStep(now: number): Step | undefined {
    const due = (subject: string) => (this.#failures.get(subject)?.retryAt ?? 0) <= now;
    if (!due(POD)) return undefined;
    const { claims } = this.#context;
    const wants = claims.wants(this.pod.pool);
    const listDue = Math.max(now - RELIST_MS + 1, ...wants.map((want) => want.auditSince));
    const list: Step = { subject: POD, run: (cache) => this.#list(cache) };
    if (this.#listedAt === undefined || this.#failures.has(POD)) return list;

    const open = wants.filter(({ digest }) => due(digest));
    const want =
      open.find(({ digest }) => !this.#held.get(digest)?.copy) ??
      open.find(({ digest, auditSince }) => (this.#held.get(digest)?.checkedAt ?? 0) < auditSince);
    if (want) return { subject: want.digest, run: (cache) => this.#provide(cache, want) };

    const needed = claims.needed(this.pod.pool);
    const unneeded = [...this.#held.keys()].find(
      (digest) =>
        needed?.has(digest) === false && due(digest) && (this.#pinned.get(digest) ?? 0) <= now,
    );
    if (unneeded) return { subject: unneeded, run: (cache) => this.#remove(cache, unneeded) };
    return this.#listedAt < listDue ? list : undefined;
  }

  async #attempt({ subject, run }: Step): Promise<void> {
    try {
      // A channel can die while idle, so one that is lost gets a second try before it counts.
      await this.#onCache(run).catch(async (error) => {
        if (!hasReason(error, "ExecFailed") || this.#closed) throw error;
        await this.#onCache(run);
      });
      this.#failures.delete(subject);
    } catch (error) {
      if (!this.#closed) this.#fail(subject, error);
    }
  }

  async #onCache(run: Step["run"]): Promise<void> {
    if (!this.#cache || this.#cache.closed) {
      this.#cache = await this.#context.world.cluster.openCache(this.pod).catch((error) => {
        throw new PromoteError("ExecFailed", messageOf(error));
      });
    }
    if (this.#closed) this.#cache.close();
    else await run(this.#cache);
  }

  #fail(stepSubject: string, error: unknown): void {
    const ofPod = hasReason(error, "ExecFailed", "PodTimeout");
    const subject = ofPod ? POD : stepSubject;
    const reason = error instanceof PromoteError ? error.code : "CacheWriteFailed";
    const problem = { reason, message: messageOf(error) };
    const last = this.#failures.get(subject);
    const attempts = (last?.attempts ?? 0) + 1;
    // Keep the first wording: a message that names a temporary file would rewrite status each time.
    const shown = last?.problem.reason === reason ? last.problem : problem;
    this.#failures.set(subject, {
      problem: shown,
      attempts,
      retryAt: Date.now() + backoffMs(attempts + 1),
    });
    if (shown === problem)
      this.#context.world.report({ kind: "pod-failed", pod: this.pod.name, ...problem });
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
    const wanted = this.#context.claims.digests();
    for (const subject of this.#failures.keys()) {
      if (subject !== POD && !wanted.has(subject) && !this.#held.has(subject))
        this.#failures.delete(subject);
    }
    this.#listedAt = startedAt;
  }

  /** Hashes the pod's copy if it has one, and installs one if it has none or that one is damaged. */
  async #provide(cache: Cache, { digest, copy }: Want): Promise<void> {
    const { world, verifier } = this.#context;
    const startedAt = Date.now();
    const held = this.#held.get(digest);
    if (held && !held.damaged) {
      if (await cache.isIntact(copy)) {
        this.#held.set(digest, { copy, checkedAt: startedAt });
        return;
      }
      world.report({ kind: "damaged", pod: this.pod.name, digest });
      // Copies share files through hard links, so every other one is suspect too.
      for (const other of this.#held.values()) other.checkedAt = 0;
      this.#held.set(digest, { checkedAt: 0, damaged: true });
      this.busySince = Date.now();
      return;
    }
    const from = { base: this.#bestBase(copy), distrustBase: !this.pod.isolated };
    const bytes = await verifier.use(digest, (bundle) => cache.install(bundle, copy, from));
    this.#held.set(digest, { copy, checkedAt: startedAt });
    world.report({
      kind: "installed",
      pod: this.pod.name,
      digest,
      bytes,
      ms: Date.now() - startedAt,
    });
  }

  /** The intact copy that shares the most parts, if linking from it saves more than it deletes. */
  #bestBase(target: Copy): Copy | undefined {
    let best: { copy?: Copy; score: number } = { score: 0 };
    for (const { copy, checkedAt } of this.#held.values()) {
      if (!copy || checkedAt === 0) continue;
      const shared = [...copy.parts].filter(
        ([name, hash]) => target.parts.get(name) === hash,
      ).length;
      const score = shared - (copy.parts.size - shared) / 4;
      if (score > 0 && score >= best.score) best = { copy, score };
    }
    return best.copy;
  }

  async #remove(cache: Cache, digest: string): Promise<void> {
    const { world, claims, retirements } = this.#context;
    const { name, pool } = this.pod;
    const held = this.#held.get(digest);
    // No await lies between this check and the retirement. So a resource that claims the digest
    // later waits for the removal, and does not count this pod as warm meanwhile.
    if (!held || claims.needed(pool)?.has(digest) !== false) return;
    this.#held.set(digest, { checkedAt: 0 });
    if (await retirements.retire({ digest, pool }, () => cache.remove(digest))) {
      this.#held.delete(digest);
      this.#pinned.delete(digest);
      world.report({ kind: "removed", pod: name, digest });
    } else {
      this.#held.set(digest, held);
      this.#pinned.set(digest, Date.now() + PINNED_RETRY_MS);
    }
  }
}
