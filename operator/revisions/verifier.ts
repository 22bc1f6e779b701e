import type { EvalCaseRef } from "../../core/bundle/manifest.ts";
import { hasKind, hasReason, messageOf } from "../../core/error.ts";
import { describeBundle } from "../../core/lockfile.ts";
import type { Reason } from "../../core/reasons/index.ts";
import type { Copy } from "../../core/sandbox/copy.ts";
import type { BlobStore, VerifiedBlob } from "../world.ts";

export interface Problem {
  reason: Reason;
  message: string;
}

/** What is worth keeping of a bundle that has verified. It follows from the digest alone. */
export interface Verified {
  manifestDigest: string;
  entry: string | undefined;
  description: ReturnType<typeof describeBundle>;
  copy: Copy;
  startKey: string | undefined;
  cases: EvalCaseRef[];
}

export type Verdict =
  { verified: Verified; problem?: undefined } | { verified?: undefined; problem: Problem };

interface Check {
  startedAt: number;
  verdict: Promise<Verdict>;
  problem?: Problem;
  sound?: boolean;
  stale?: boolean;
}

interface SharedRead {
  bundle: Promise<VerifiedBlob>;
  users: number;
}

/** How long a read is still shared after its last use, for the pods that are about to ask. */
const LINGER_MS = 1000;

/** Knows which blobs are sound, and shares one read of each among the pods that need it. */
export class Verifier {
  readonly #store: BlobStore;
  readonly #onStale: () => void;
  readonly #checks = new Map<string, Check>();
  readonly #sharedReads = new Map<string, SharedRead>();

  /** `onStale` is called when verdicts that were given may no longer hold. */
  constructor(store: BlobStore, onStale: () => void) {
    this.#store = store;
    this.#onStale = onStale;
  }

  /** The verdict of a read of the store that began at `since` or later. */
  check(digest: string, since: number): Promise<Verdict> {
    const last = this.#checks.get(digest);
    if (last && !last.stale && last.startedAt >= since) return last.verdict;
    this.#sharedReads.delete(digest);
    const check: Check = {
      startedAt: Date.now(),
      verdict: this.#verify(digest, since, last?.problem).then((verdict) => {
        check.problem = verdict.problem;
        check.sound = !verdict.problem;
        if (verdict.problem?.reason === "StoreUnavailable") check.stale = true;
        return verdict;
      }),
    };
    this.#checks.set(digest, check);
    return check.verdict;
  }

  /** Drops every verdict that is bad or not in yet: an upload may have restored a shared part. */
  uploaded(): void {
    for (const check of this.#checks.values()) check.stale ||= !check.sound;
  }

  markStale(digest: string): void {
    const check = this.#checks.get(digest);
    if (check) check.stale = true;
  }

  /** For when a blob was seen to be lost. What took it away may have taken others. */
  lost(digest: string): void {
    const check = this.#checks.get(digest);
    if (check?.sound && !check.stale) this.markAllStale();
  }

  markAllStale(): void {
    for (const check of this.#checks.values()) check.stale = true;
    this.#onStale();
  }

  keepOnly(digests: Set<string>): void {
    for (const digest of this.#checks.keys()) if (!digests.has(digest)) this.#checks.delete(digest);
  }

  /** Calls `user` with the verified bundle. Calls that overlap share one read. */
  async use<T>(
    digest: string,
    user: (bundle: VerifiedBlob) => T | Promise<T>,
    since = 0,
  ): Promise<T> {
    const trusted = this.#checks.get(digest);
    const wasSound = trusted?.sound && !trusted.stale;
    const shared = this.#sharedReads.get(digest) ?? {
      bundle: this.#store.read(digest, since),
      users: 0,
    };
    this.#sharedReads.set(digest, shared);
    shared.users += 1;
    try {
      return await user(await shared.bundle);
    } catch (error) {
      // What took this blob away, or spoiled a part of it, may have done so to others.
      if (wasSound && !trusted.stale && hasKind(error, "blob_lost")) this.markAllStale();
      throw error;
    } finally {
      setTimeout(() => {
        shared.users -= 1;
        if (shared.users === 0 && this.#sharedReads.get(digest) === shared)
          this.#sharedReads.delete(digest);
      }, LINGER_MS);
    }
  }

  async #verify(digest: string, since: number, last: Problem | undefined): Promise<Verdict> {
    try {
      return { verified: await this.use(digest, summarize, since) };
    } catch (error) {
      const message = messageOf(error);
      // It is missing because it was corrupt, which is the cause worth showing.
      if (hasReason(error, "BlobMissing") && last?.reason === "BlobCorrupt")
        return { problem: last };
      if (hasKind(error, "blob_lost", "blob_unusable")) {
        return { problem: { reason: error.code, message } };
      }
      return { problem: { reason: "StoreUnavailable", message } };
    }
  }
}

function summarize({ manifest, manifestDigest, copy, startKey }: VerifiedBlob): Verified {
  const description = describeBundle(manifest);
  const cases = manifest.evals ?? [];
  return { manifestDigest, entry: manifest.entry, description, copy, startKey, cases };
}
