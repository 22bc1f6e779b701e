import type { Lockfile } from "../lockfile.ts";
import { API_VERSION, KIND } from "./names.ts";

/** The resource that a lockfile stands for. It sets nothing else, so others can own the rest. */
export function resourceFor(lockfile: Lockfile) {
  const { name, pool, checkThreshold, checkRuns, checkCost } = lockfile.options;
  const given = { threshold: checkThreshold, runs: checkRuns, maxCostUsd: checkCost };
  const checks = Object.values(given).some((value) => value !== undefined) ? given : undefined;
  const spec = { digest: lockfile.digest, pool, checks, lockfile };
  return { apiVersion: API_VERSION, kind: KIND, metadata: { name }, spec };
}
