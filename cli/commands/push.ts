import { readInstallation } from "../../core/installation.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import { type Upload, uploadBundle } from "../../core/store/upload.ts";
import { type BuildOptions, type Built, buildBundle } from "../build-bundle.ts";
import { annotateBundle, applyBundle, mayWriteSpec, pushAnnotations } from "../cluster/apply.ts";
import { connect, findBundle } from "../cluster/connect.ts";
import { findOrigin } from "../cluster/origin.ts";
import { openStore } from "../cluster/store.ts";
import { waitUntilReady } from "../cluster/wait-ready.ts";
import { writeLockfile } from "../lockfile-io.ts";
import { describePods } from "../output/pods.ts";
import type { Outcome } from "../output/print.ts";
import { Progress } from "../output/progress.ts";
import { table } from "../output/style.ts";
import { summaryJson, summaryRows } from "../output/summary.ts";

export interface PushOptions extends BuildOptions, ClusterOptions {
  redisUrl?: string;
  apply: boolean;
  takeOver?: boolean;
  wait: boolean;
  timeout?: number;
}

export async function push(options: PushOptions): Promise<Outcome> {
  const built = buildBundle(options);
  const { bundle, lockfile } = built;
  const { name } = lockfile.options;
  const api = connect(options);
  // Before anything is sent, this also shows that the CRD is there and that we may use it.
  const existing = options.apply ? await findBundle(api, name) : undefined;
  const writeSpec = mayWriteSpec(existing, bundle.digest, options.takeOver);
  const installation = await readInstallation(api);
  const origin = findOrigin(api, built.projectRoot);
  const store = await openStore(api, installation, options.redisUrl);
  const progress = new Progress();
  try {
    progress.show("Uploading");
    const upload = await uploadBundle(store, bundle);
    const saveLockfile = () => writeLockfile(built.lockfilePath, lockfile, built.previousLockfile);
    if (!options.apply) return summarize(built, saveLockfile(), upload, "no resource was applied");
    const resource = writeSpec
      ? await applyBundle(api, lockfile, await origin)
      : await annotateBundle(api, name, pushAnnotations({}));
    const lockfileState = saveLockfile();
    if (!options.wait) return summarize(built, lockfileState, upload, "not waited for");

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
    return summarize(built, lockfileState, upload, await waitUntilReady(api, resource, waiting));
  } finally {
    progress.clear();
    store.redis.disconnect();
  }
}

/** `end` is the Ready resource, or says why there is none. */
function summarize(
  built: Built,
  lockfileState: string,
  upload: Upload,
  end: PromotedBundle | string,
): Outcome {
  const ready = typeof end !== "string";
  return {
    json: {
      ...summaryJson(built),
      uploaded: upload,
      ready,
      pods: ready ? end.status?.pods : undefined,
    },
    text: table([
      ...summaryRows(built, lockfileState, upload),
      ["pods", ready ? describePods(end) : end],
    ]),
  };
}
