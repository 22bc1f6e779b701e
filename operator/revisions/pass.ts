import { PromoteError } from "../../core/error.ts";
import type { HistoryEntry } from "../../core/resource/history.ts";
import {
  type PromotedBundle,
  type Revision,
  runnableRevisions,
} from "../../core/resource/schema.ts";
import type { Placement } from "../../core/store/pins.ts";
import type { Claim } from "../claims.ts";
import type { World } from "../world.ts";
import { timestamp } from "./status.ts";
import { samePlacement, type Target } from "./target.ts";
import { isUndecided } from "./undecided.ts";
import type { Verdict } from "./verifier.ts";

/** What one reconcile has established before it looks at the pods. */
export interface Pass {
  bundle: PromotedBundle;
  target: Target;
  /** On the target: its blob and its lockfile. */
  verdict: Verdict;
  /** On the blob of the target, of each revision and of each candidate. */
  verdicts: Map<string, Verdict>;
}

/** The target as status would list it from now on, if it is verified. */
export function wantedRevision({ target: { digest, pool }, verdict }: Pass): Revision | undefined {
  if (!verdict.verified) return undefined;
  const { manifestDigest, copy } = verdict.verified;
  const readyAt = timestamp(Date.now());
  return { digest, pool, manifestDigest, cacheDigest: copy.fingerprint, readyAt };
}

/** The revisions whose blob is sound. While Redis is away or being refilled, those that status already lists. */
export function soundRevisions({ bundle, verdicts }: Pass, history: HistoryEntry[]) {
  return history.filter((entry) => {
    const { problem } = verdicts.get(entry.digest) ?? {};
    if (!isUndecided(problem)) return !problem;
    return bundle.status?.revisions?.some((listed) => samePlacement(listed, entry));
  });
}

/** While suspended, pods only keep what they have. Those of an elastic pool come and go, though. */
export function claimsOf(
  { bundle, target, verdict, verdicts }: Pass,
  history: HistoryEntry[],
  elasticPools: World["elasticPools"],
  auditSince: number,
): Claim[] {
  const isWarmed = (placement: Placement) =>
    !bundle.spec.suspend ||
    (elasticPools.has(placement.pool) &&
      runnableRevisions(bundle.status).some((each) => samePlacement(each, placement)));
  const claimOn = ({ digest, pool }: Placement, { verified }: Partial<Verdict> = {}): Claim => ({
    digest,
    pool,
    copy: isWarmed({ digest, pool }) ? verified?.copy : undefined,
    auditSince,
    current: bundle.status?.digest === digest,
  });
  const earlier = [...history, ...(bundle.status?.candidates ?? [])];
  return [
    claimOn(target, verdict),
    ...earlier.map((each) => claimOn(each, verdicts.get(each.digest))),
  ];
}

/** Throws, so that the queue backs off. */
export function retryIfStoreIsAway({ verdicts }: Pass): void {
  for (const { problem } of verdicts.values()) {
    if (problem?.reason === "StoreUnavailable")
      throw new PromoteError(problem.reason, problem.message);
  }
}
