import { partOf } from "../../core/bundle/paths.ts";
import { PromoteError } from "../../core/error.ts";
import { readInstallation } from "../../core/installation.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import type { HarnessClient } from "../../core/leaf/client.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import { listBundles } from "../../core/resource/read.ts";
import { runnableRevisions } from "../../core/resource/schema.ts";
import { readManifest, readParts } from "../../core/store/read.ts";
import { leafSpawner } from "../../workflow/spawners/leaf.ts";
import type { Spawner } from "../../workflow/spawners/spawner.ts";
import { bundleToRun } from "../cluster/bundle-to-run.ts";
import { openStore } from "../cluster/store.ts";
import { parseLabels } from "../labels.ts";
import { promptPaths, promptTokens } from "./instructions.ts";

export interface LeafOptions extends ClusterOptions {
  bundle?: string;
  pool?: string;
  label?: string[];
  priority?: number;
}

export interface Leaves {
  digest: string;
  spawner: Spawner;
  cluster?: { context?: string; namespace: string };
  instructionTokens?(): Promise<number | undefined>;
}

/** For a digest that is pinned already. What is made of an option here also holds for a detached run. */
export function leavesOn(client: HarnessClient, digest: string, options: LeafOptions): Leaves {
  const { pool, priority } = options;
  const labels = parseLabels(options.label);
  return { digest, spawner: leafSpawner({ client, digest, pool, labels, priority }) };
}

/** Resolves the bundle once and pins it, so that a push during the run changes nothing. */
export async function openLeaves(options: LeafOptions) {
  const { bundle, pool } = options;
  parseLabels(options.label);
  const api = connect(options);
  const [digest, client] = await Promise.all([bundleToRun(api, bundle), openHarness(api)]);
  const unpin = await client.pin(digest, pool);
  return {
    ...leavesOn(client, digest, options),
    cluster: { context: api.context, namespace: api.namespace },
    instructionTokens: () => bundleTokens(api, digest).catch(unknownIfRefused),
    close: () => unpin().finally(() => client.close()),
  };
}

async function bundleTokens(api: KubeApi, digest: string): Promise<number | undefined> {
  const [bundles, installation] = await Promise.all([listBundles(api), readInstallation(api)]);
  const revisions = bundles.flatMap(({ status }) => runnableRevisions(status));
  const revision = revisions.find((each) => each.digest === digest);
  if (!revision) return undefined;
  const store = await openStore(api, installation);
  try {
    const manifest = await readManifest(store, revision.manifestDigest);
    const names = new Set(promptPaths(manifest).map(partOf));
    const wanted = manifest.parts.filter(({ name }) => names.has(name));
    const files = (await readParts(store, wanted)).flatMap((part) => part.files);
    return promptTokens(manifest, files);
  } finally {
    store.redis.disconnect();
  }
}

/** Someone who may run leaves need not be allowed to read the store. */
function unknownIfRefused(error: unknown): undefined {
  if (!(error instanceof PromoteError)) throw error;
}
