import type { LockedOptions, Lockfile } from "../lockfile.ts";
import { API_VERSION, KIND } from "./names.ts";
import type { Spec } from "./schema.ts";

/** The resource that a lockfile stands for. It sets nothing else, so others can own the rest. */
export function resourceFor(lockfile: Lockfile) {
  const { name, pool, checkThreshold, checkRuns, checkCost } = lockfile.options;
  const given = { threshold: checkThreshold, runs: checkRuns, maxCostUsd: checkCost };
  const checks = Object.values(given).some((value) => value !== undefined) ? given : undefined;
  const spec = {
    digest: lockfile.digest,
    source: sourceOf(lockfile.options),
    pool,
    checks,
    lockfile,
  };
  return { apiVersion: API_VERSION, kind: KIND, metadata: { name }, spec };
}

export function sourceOf({ oci, pullSecret }: Partial<LockedOptions>): Spec["source"] {
  return oci === undefined ? undefined : { oci: { repository: oci, pullSecret } };
}
