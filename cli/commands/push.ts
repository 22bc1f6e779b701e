import { type Installation, readInstallation } from "../../core/installation.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import { indexKey, type Store } from "../../core/store/keys.ts";
import { fromStore } from "../../core/store/redis.ts";
import { type Upload, uploadBundle } from "../../core/store/upload.ts";
import { type Built, buildBundle } from "../build-bundle.ts";
import type { BuildOptions } from "../build-options.ts";
import { annotateBundle, applyBundle, mayWriteSpec, pushAnnotations } from "../cluster/apply.ts";
import { probePrograms, refuseUnknownPool, refuseUnsupportedFormat } from "../cluster/checks.ts";
import { connect, findBundle } from "../cluster/connect.ts";
import { findOrigin } from "../cluster/origin.ts";
import { openStore } from "../cluster/store.ts";
import { waitUntilReady } from "../cluster/wait-ready.ts";
import { refuseDrift, refuseWarnings } from "../gates.ts";
import { writeLockfile } from "../lockfile-io.ts";
import { describePods } from "../output/pods.ts";
import type { Outcome } from "../output/print.ts";
import { Progress } from "../output/progress.ts";
import { table } from "../output/style.ts";
import { type SummaryOptions, summaryJson, summaryRows } from "../output/summary.ts";
import {
  announcePersonalFiles,
  ownerOf,
  personalIdentity,
  refuseReplacing,
} from "../personal-files.ts";
import { missingPrograms } from "../preflight/programs.ts";

export interface PushOptions extends BuildOptions, ClusterOptions {
  redisUrl?: string;
  apply: boolean;
  takeOver?: boolean;
  wait: boolean;
  timeout?: number;
  locked?: boolean;
  verify?: boolean;
  yes?: boolean;
  verbose?: boolean;
}

export async function push(options: PushOptions): Promise<Outcome> {
  const local = buildBundle(options);
  const { bundle, lockfile, locations, previousLockfile } = local;
  const { name } = lockfile.options;
  const locked = options.locked ?? (isCi() && previousLockfile !== undefined);
  if (locked) refuseDrift(local, { withOptions: false });
  if (!options.verify) refuseWarnings(local);

  const api = connect(options);
  // Before anything is sent, this also shows that the CRD is there and that we may use it.
  const existing = options.apply ? await findBundle(api, name) : undefined;
  const writeSpec = mayWriteSpec(existing, bundle.digest, options.takeOver);
  const [installation, origin] = await Promise.all([
    readInstallation(api),
    findOrigin(api, locations.projectRoot),
  ]);
  const me = personalIdentity(local, origin.pushedBy);
  if (!options.takeOver) refuseReplacing(existing, local, me);
  const built = await checkAgainstCluster(local, api, installation, existing, options);

  const store = await openStore(api, installation, options.redisUrl);
  const progress = new Progress();
  try {
    if (await sendsPersonalFilesFirst(built, existing, me, store, options)) {
      await announcePersonalFiles(built, api.namespace, !options.yes);
    }
    progress.show("Uploading");
    const upload = await uploadBundle(store, bundle);
    const finish = () => ({
      upload,
      verbose: options.verbose,
      lockfileState: locked
        ? "locked"
        : writeLockfile(locations.lockfile, lockfile, previousLockfile),
    });
    if (!options.apply) return summarize(built, finish(), "no resource was applied");
    // Pushing someone's bundle again, unchanged, does not make its files ours.
    const owner = (existing?.spec.digest === bundle.digest && ownerOf(existing)) || me;
    const resource = writeSpec
      ? await applyBundle(api, lockfile, {
          ...origin,
          personalFilesOf: lockfile.personalFiles ? owner : undefined,
        })
      : await annotateBundle(api, name, pushAnnotations({}));
    const summary = finish();
    if (!options.wait) return summarize(built, summary, "not waited for");

    const repair = async () => {
      const again = await uploadBundle(store, bundle);
      upload.bytes += again.bytes;
      upload.parts.push(...again.parts);
    };
    const waiting = {
      poolLabel: installation.poolLabel,
      progress,
      timeoutMs: options.timeout,
      repair,
    };
    return summarize(built, summary, await waitUntilReady(api, resource, waiting));
  } finally {
    progress.clear();
    store.redis.disconnect();
  }
}

function isCi(): boolean {
  return !/^(|0|false)$/i.test(process.env.CI ?? "");
}

/** The part of preflight that needs a cluster. With --verify, a pod's word replaces the inventory's. */
async function checkAgainstCluster(
  built: Built,
  api: KubeApi,
  installation: Installation,
  existing: PromotedBundle | undefined,
  { apply, wait, verify }: PushOptions,
): Promise<Built> {
  const { poolLabel } = installation;
  const pool = built.lockfile.options.pool ?? existing?.spec.pool ?? "default";
  refuseUnsupportedFormat(installation);
  const isKnown = existing?.spec.pool === pool && Boolean(existing.status?.pods?.total);
  if (apply && wait && !isKnown) await refuseUnknownPool(api, poolLabel, pool);
  if (!verify) return built;
  const present = await probePrograms(api, poolLabel, pool, [...built.programs.keys()]);
  const others = built.warnings.filter(({ code }) => code !== "missing_binary");
  const verified = { ...built, warnings: [...others, ...missingPrograms(built.programs, present)] };
  refuseWarnings(verified);
  return verified;
}

/** Whether this user's personal files have not been in this bundle before. */
async function sendsPersonalFilesFirst(
  { lockfile, previousLockfile }: Built,
  existing: PromotedBundle | undefined,
  me: string,
  store: Store,
  { apply }: PushOptions,
): Promise<boolean> {
  if (!lockfile.personalFiles || existing?.spec.digest === lockfile.digest) return false;
  if (apply) return ownerOf(existing) !== me;
  // Without a resource to ask, the last push shows in the store.
  if (!previousLockfile?.personalFiles) return true;
  return !(await fromStore(store.redis.get(indexKey(store, previousLockfile.digest))));
}

/** `end` is the Ready resource, or says why there is none. */
function summarize(
  built: Built,
  summary: SummaryOptions & { upload: Upload },
  end: PromotedBundle | string,
): Outcome {
  const ready = typeof end !== "string";
  return {
    json: {
      ...summaryJson(built),
      uploaded: summary.upload,
      ready,
      pods: ready ? end.status?.pods : undefined,
    },
    text: table([...summaryRows(built, summary), ["pods", ready ? describePods(end) : end]]),
  };
}
