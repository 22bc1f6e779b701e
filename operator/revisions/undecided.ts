import type { Problem } from "./verifier.ts";

/**
 * Whether a blob cannot be verified now, and nothing speaks against it: Redis is away, or is being
 * refilled. Such a revision stays listed, so that its leaves wait and are not refused.
 */
export function isUndecided(problem: Problem | undefined): boolean {
  return problem?.reason === "StoreUnavailable" || problem?.reason === "Fetching";
}
