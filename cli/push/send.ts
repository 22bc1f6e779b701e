import { setImmediate } from "node:timers/promises";
import type { PushedArtifact } from "../../core/oci/artifact.ts";
import { findBundle } from "../../core/resource/read.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import { type Upload, uploadBundle } from "../../core/store/upload.ts";
import { headOf } from "../../workflow/git.ts";
import type { Built } from "../build-bundle.ts";
import { applyBundle, mayWriteSpec, nudgeBundle } from "../cluster/apply.ts";
import { writeLockfile } from "../lockfile-io.ts";
import { clusterFlagsOf } from "../output/cases.ts";
import { Progress } from "../output/progress.ts";
import { table } from "../output/style.ts";
import { summaryJson, summaryRows } from "../output/summary.ts";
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
import { describeArtifact, refuseUnusableSource } from "./source.ts";

export type Sent = ReturnType<typeof summarize>;

/** Takes a build to Ready: check, upload, apply, write the lockfile, wait. */
export async function send(local: Built, session: Session, options: PushOptions): Promise<Sent> {
  const { built, apply, candidate } = await plan(local, session, options);
  const { bundle } = built;
  const store = await session.store;
  const { allowedRegistries } = (await session.installation).oci;
  const artifact = await sendToAnyRegistry(built, options, allowedRegistries);
  using progress = new Progress();
  progress.show("Uploading");
  const upload = await uploadBundle(store, bundle, {
    awaitsResource: !options.apply,
    mayStream: true,
  });
  const resource = options.apply ? await apply() : undefined;
  const done = { upload, artifact, resource, lockfileState: saveLockfile(built, options) };
  if (!resource) return summarize(built, options, done, "no resource was applied");
  if (!options.wait) return summarize(built, options, done, "not waited for");

  // The warnings are found while the pods are being warmed.
  const [ready] = await Promise.all([
    awaitArrival({ bundle, upload, resource }, session, progress, { ...options, candidate }),
    setImmediate().then(() => built.warnings),
  ]);
  return summarize(built, options, done, ready);
}

/** For CI, which needs no kubeconfig: a cluster's operator fetches the bundle by itself. */
export async function sendWithoutCluster(built: Built, options: PushOptions): Promise<Sent> {
  const artifact = await sendToAnyRegistry(built, options);
  const done = { artifact, lockfileState: saveLockfile(built, options) };
  return summarize(built, options, done, "no cluster was asked, and no resource was applied");
}

async function sendToAnyRegistry(built: Built, options: PushOptions, allowed: string[] = []) {
  const { oci } = built.lockfile.options;
  if (oci === undefined) return undefined;
  return (await import("./oci.ts")).sendToRegistry(built, oci, options, allowed);
}

function saveLockfile(built: Built, options: PushOptions): string {
  if (isLocked(built, options)) return "locked";
  return writeLockfile(built.locations.lockfile, built.lockfile, built.previousLockfile);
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
  if (options.apply && writeSpec)
    refuseUnusableSource(local, existing, await session.installation, options);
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
    if (!writeSpec) return nudgeBundle(api, name, digest, options);
    const origin = { commit: await commit, pushedBy, personalFilesOf };
    return applyBundle(api, built.lockfile, origin, { ...options, candidate });
  };
  return { built, apply, candidate };
}

interface Done {
  /** To Redis. */
  upload?: Upload;
  artifact?: PushedArtifact;
  resource?: PromotedBundle;
  lockfileState: string;
}

function summarize(built: Built, options: PushOptions, done: Done, end: PromotedBundle | string) {
  const { upload, artifact, resource, lockfileState } = done;
  const arrival = describeArrival(end, clusterFlagsOf(options));
  const rows = summaryRows(built, { upload, lockfileState, verbose: options.verbose });
  if (artifact)
    rows.push(["registry", describeArtifact(artifact, built, isLocked(built, options), resource)]);
  const uploaded = upload ?? { parts: artifact?.parts ?? [], bytes: artifact?.bytes ?? 0 };
  return {
    json: { ...summaryJson(built), uploaded, oci: artifact, ...arrival.json },
    text: table([...rows, ...arrival.rows]),
  };
}
