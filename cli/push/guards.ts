import type { Installation } from "../../core/installation.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { Probe } from "../../core/leaf/pool-needs.ts";
import type { Lockfile } from "../../core/lockfile.ts";
import { currentReady, type PromotedBundle } from "../../core/resource/schema.ts";
import { indexKey, type Store } from "../../core/store/keys.ts";
import { fromStore } from "../../core/store/redis.ts";
import type { Built } from "../build-bundle.ts";
import { probePrograms, refuseUnknownPool, refuseUnrunnable } from "../cluster/checks.ts";
import { listPool } from "../cluster/pool.ts";
import { refuseDrift, refuseWarnings } from "../gates.ts";
import { addsPersonalData, ownerOf } from "../personal-files.ts";
import { missingPrograms } from "../preflight/programs.ts";
import type { PushOptions } from "./options.ts";

/** The checks that need no cluster. */
export function checkLocally(built: Built, options: PushOptions): Built {
  if (isLocked(built, options)) refuseDrift(built, { withOptions: false });
  if (!options.verify) refuseWarnings(built);
  return built;
}

export function isLocked({ previousLockfile }: Built, { locked, watch }: PushOptions): boolean {
  const isCi = !/^(|0|false)$/i.test(process.env.CI ?? "");
  return locked ?? (isCi && !watch && previousLockfile !== undefined);
}

/** The part of preflight that needs a cluster. With --verify, a pod's word replaces the inventory's. */
export async function checkAgainstCluster(
  built: Built,
  api: KubeApi,
  installation: Installation,
  existing: PromotedBundle | undefined,
  { apply, wait, verify, skipChecks, timeout }: PushOptions,
): Promise<Built> {
  const { poolLabel } = installation;
  const pool = built.lockfile.options.pool ?? existing?.spec.pool ?? "default";
  refuseUnrunnable(installation, built.bundle.manifest);
  const isElastic = installation.elasticPools?.includes(pool);
  const probe = async (asked: Probe) => {
    const { probeAwake } = await import("../cluster/elastic-pool.ts");
    return probeAwake(api, installation, asked, wait || verify ? timeout : 0);
  };
  if (apply && wait) await refuseUnknownPool(api, installation, pool, existing);
  if (apply && !skipChecks && hasUnprovenNeeds(built, existing, pool)) {
    await (await import("./pool-needs.ts")).refuseUnfitPool(built, api, pool, probe);
  }
  if (!verify) return built;
  if (isElastic && (await listPool(api, poolLabel, pool)).every(({ notReady }) => notReady)) {
    await probe({ pool, path: "", programs: [], variables: [] });
  }
  const present = await probePrograms(api, poolLabel, pool, [...built.programs.keys()]);
  const others = built.warnings.filter(({ code }) => code !== "missing_binary");
  const verified = { ...built, warnings: [...others, ...missingPrograms(built.programs, present)] };
  refuseWarnings(verified);
  return verified;
}

/** A pool in which the resource is Ready with the same needs is not asked again at each edit. */
function hasUnprovenNeeds(
  { lockfile, poolNeeds }: Built,
  existing: PromotedBundle | undefined,
  pool: string,
): boolean {
  if (!lockfile.runtime && poolNeeds.programs.size + poolNeeds.variables.size === 0) return false;
  if (existing?.spec.pool !== pool || currentReady(existing)?.status !== "True") return true;
  const needsOf = ({ runtime, requiredPrograms, env }: Lockfile) =>
    JSON.stringify([runtime?.name, requiredPrograms, env]);
  return needsOf(lockfile) !== needsOf(existing.spec.lockfile);
}

/** Whether this user's personal files have not been in this bundle before, or there is more to tell of. */
export async function sendsPersonalFilesFirst(
  built: Built,
  existing: PromotedBundle | undefined,
  me: string,
  store: Store,
  { apply }: PushOptions,
): Promise<boolean> {
  const { lockfile, previousLockfile } = built;
  if (!lockfile.personalFiles || existing?.spec.digest === lockfile.digest) return false;
  if (apply) return ownerOf(existing) !== me || addsPersonalData(built, existing?.spec.lockfile);
  // Without a resource to ask, the last push shows in the store.
  if (!previousLockfile?.personalFiles || addsPersonalData(built, previousLockfile)) return true;
  return !(await fromStore(store.redis.get(indexKey(store, previousLockfile.digest))));
}
