import { setImmediate } from "node:timers/promises";
import { findBundle } from "../../core/resource/read.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import { type Upload, uploadBundle } from "../../core/store/upload.ts";
import { headOf } from "../../workflow/git.ts";
import type { Built } from "../build-bundle.ts";
import {
  annotateBundle,
  applyBundle,
  checkAnnotations,
  mayWriteSpec,
  pushAnnotations,
} from "../cluster/apply.ts";
import { writeLockfile } from "../lockfile-io.ts";
import { clusterFlagsOf } from "../output/cases.ts";
import { Progress } from "../output/progress.ts";
import { table } from "../output/style.ts";
import { type SummaryOptions, summaryJson, summaryRows } from "../output/summary.ts";
import {
  announcePersonalFiles,
  ownerOf,
  personalIdentity,
  refuseReplacing,
} from "../personal-files.ts";
import { awaitArrival, describeArrival } from "./arrival.ts";
import { isCandidate } from "./candidate.ts";
import { checkAgainstCluster, isLocked, sendsPersonalFilesFirst } from "./guards.ts";
import type { PushOptions } from "./options.ts";
import type { Session } from "./session.ts";

export type Sent = ReturnType<typeof summarize>;

/** Takes a build to Ready: check, upload, apply, write the lockfile, wait. */
export async function send(local: Built, session: Session, options: PushOptions): Promise<Sent> {
  const { built, apply, candidate } = await plan(local, session, options);
  const { bundle, lockfile, locations, previousLockfile } = built;
  const store = await session.store;
  using progress = new Progress();
  progress.show("Uploading");
  const upload = await uploadBundle(store, bundle, { awaitsResource: !options.apply });
  const resource = options.apply ? await apply() : undefined;
  const lockfileState = isLocked(built, options)
    ? "locked"
    : writeLockfile(locations.lockfile, lockfile, previousLockfile);
  const clusterFlags = clusterFlagsOf(options);
  const summary = { upload, lockfileState, clusterFlags, verbose: options.verbose };
  if (!resource) return summarize(built, summary, "no resource was applied");
  if (!options.wait) return summarize(built, summary, "not waited for");

  // The warnings are found while the pods are being warmed.
  const [ready] = await Promise.all([
    awaitArrival({ bundle, upload, resource }, session, progress, { ...options, candidate }),
    setImmediate().then(() => built.warnings),
  ]);
  return summarize(built, summary, ready);
}

/** Everything that can refuse a push before a byte is sent. Gives the write that is left to make. */
async function plan(local: Built, session: Session, options: PushOptions) {
  const { api } = session;
  const {
    digest,
    personalFiles,
    options: { name },
  } = local.lockfile;
  // Starting git blocks for a moment, so the request below goes out first.
  const commit = setImmediate(local.locations.projectRoot)
    .then(headOf)
    .catch(() => undefined);
  // This also shows that the CRD is there and that we may use it.
  const existing = options.apply ? await findBundle(api, name) : undefined;
  const writeSpec = mayWriteSpec(existing, digest, options.takeOver);
  const pushedBy = await session.user;
  const me = personalIdentity(local, pushedBy);
  if (!options.takeOver) refuseReplacing(existing, local, me);
  const built = await checkAgainstCluster(
    local,
    api,
    await session.installation,
    existing,
    options,
  );
  if (await sendsPersonalFilesFirst(built, existing, me, await session.store, options)) {
    await announcePersonalFiles(built, api.namespace, !options.yes);
  }
  // Pushing someone's bundle again, unchanged, does not make its files ours.
  const owner = (existing?.spec.digest === digest && ownerOf(existing)) || me;
  const personalFilesOf = personalFiles ? owner : undefined;
  const candidate = isCandidate(built, existing, await session.installation, options);
  const apply = async () => {
    if (!writeSpec) {
      const annotations = { ...pushAnnotations({}), ...checkAnnotations(digest, options) };
      return annotateBundle(api, name, annotations);
    }
    const origin = { commit: await commit, pushedBy, personalFilesOf };
    return applyBundle(api, built.lockfile, origin, { ...options, candidate });
  };
  return { built, apply, candidate };
}

function summarize(
  built: Built,
  { clusterFlags, ...summary }: SummaryOptions & { upload: Upload; clusterFlags: string },
  end: PromotedBundle | string,
) {
  const arrival = describeArrival(end, clusterFlags);
  return {
    json: { ...summaryJson(built), uploaded: summary.upload, ...arrival.json },
    text: table([...summaryRows(built, summary), ...arrival.rows]),
  };
}
