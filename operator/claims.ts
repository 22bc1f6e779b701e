import { revokedDigests } from "../core/resource/revocation.ts";
import { listedRevisions, type PromotedBundle } from "../core/resource/schema.ts";
import type { Copy } from "../core/sandbox/copy.ts";
import type { Placement } from "../core/store/pins.ts";

/** A resource's need for a bundle in a pool. */
export interface Claim extends Placement {
  /** Present if pods should get the bundle. Without it, they only keep what they have. */
  copy?: Copy;
  /** A copy that was last hashed before this time is due again. */
  auditSince: number;
  /** Whether status shows it as the current revision. */
  current: boolean;
}

export type Want = Claim & { copy: Copy };

export interface PoolNeeds {
  /** What its pods should hold, most urgent first: every current revision before any older. */
  wants: Want[];
  /** The digests that must stay. Undefined while some resource's needs are unknown. */
  needed: Set<string> | undefined;
}

/** What every resource needs: the one link from reconciling resources to warming pods. */
export class Claims {
  readonly #bundles: ReadonlyMap<string, PromotedBundle>;
  /** By resource uid, each newest first. The resource whose digest changed last comes last. */
  readonly #claims = new Map<string, Claim[]>();
  /** Every pod asks at every step, so each pool's answer is kept until something changes. */
  readonly #pools = new Map<string, PoolNeeds>();

  readonly #awaited = new Map<string, string[]>();

  constructor(bundles: ReadonlyMap<string, PromotedBundle>) {
    this.#bundles = bundles;
  }

  /** Says whether anything changed. */
  set(uid: string, claims: Claim[]): boolean {
    const key = (list?: Claim[]) =>
      list?.map((claim) => Object.values({ ...claim, copy: !claim.copy })).join();
    if (key(this.#claims.get(uid)) === key(claims)) return false;
    if (this.#claims.get(uid)?.[0]?.digest !== claims[0]?.digest) this.#claims.delete(uid);
    this.#claims.set(uid, claims);
    this.#pools.clear();
    return true;
  }

  delete(uid: string): void {
    this.#claims.delete(uid);
    this.#pools.clear();
  }

  /** The digests that leaves wait for in a pool, the most urgent first. */
  awaitedIn(pool: string): string[] {
    return this.#awaited.get(pool) ?? [];
  }

  setAwaited(pool: string, digests: string[]): void {
    this.#awaited.set(pool, digests);
  }

  /** Must follow every change to the resources, before anything else runs. */
  bundlesChanged(): void {
    this.#pools.clear();
  }

  digests(): Set<string> {
    return new Set([...this.#claims.values()].flat().map((claim) => claim.digest));
  }

  /** The digests that one resource claims. */
  digestsOf(uid: string): string[] {
    return (this.#claims.get(uid) ?? []).map((claim) => claim.digest);
  }

  of(pool: string): PoolNeeds {
    let needs = this.#pools.get(pool);
    if (!needs) {
      const needed = this.#needed(pool);
      // A claim can outlast its resource, or a revocation, until the next reconcile.
      const wants = this.#wants(pool).filter(({ digest }) => needed?.has(digest) ?? true);
      needs = { wants, needed };
      this.#pools.set(pool, needs);
    }
    return needs;
  }

  #wants(pool: string): Want[] {
    return [...this.#claims.values()]
      .reverse()
      .flatMap((claims) => claims.map((claim, age) => ({ claim, age })))
      .sort((a, b) => a.age - b.age)
      .map(({ claim }) => claim)
      .filter((claim): claim is Want => claim.pool === pool && claim.copy !== undefined);
  }

  #needed(pool: string): Set<string> | undefined {
    const needed = new Set<string>();
    for (const { metadata, spec, status } of this.#bundles.values()) {
      if (metadata.deletionTimestamp) continue;
      const claims = this.#claims.get(metadata.uid);
      if (!claims) return undefined;
      // A harness admits from status, so that counts until the write that drops a revision is seen.
      for (const placement of [spec, ...claims, ...listedRevisions(status)]) {
        if (placement.pool === pool) needed.add(placement.digest);
      }
    }
    for (const digest of revokedDigests(this.#bundles.values())) needed.delete(digest);
    return needed;
  }
}
