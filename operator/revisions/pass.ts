import { PromoteError } from "../../core/error.ts";
import type { PromotedBundle, Revision } from "../../core/resource/schema.ts";
import type { Placement } from "../../core/store/pins.ts";
import type { Observation } from "./decide.ts";
import { timestamp } from "./status.ts";
import { samePlacement, type Target } from "./target.ts";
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

export function listingOf({ status }: PromotedBundle, target: Placement): Observation["listedAs"] {
  if (samePlacement(status?.pending, target)) return "pending";
  return status?.revisions?.some((each) => samePlacement(each, target)) ? "revision" : undefined;
}

/** Throws, so that the queue backs off. */
export function retryIfStoreIsAway({ verdicts }: Pass): void {
  for (const { problem } of verdicts.values()) {
    if (problem?.reason === "StoreUnavailable")
      throw new PromoteError(problem.reason, problem.message);
  }
}
