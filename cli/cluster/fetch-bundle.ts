import { readInstallation } from "../../core/installation.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import { latestDigest, resolveBundle } from "../../core/resource/reference.ts";
import { readBundle, type StoredBundle } from "../../core/store/read.ts";
import { openStore } from "./store.ts";

/** Reads and verifies a digest, or what the PromotedBundle of that name serves. */
export async function fetchBundle(
  reference: string,
  options: ClusterOptions & { redisUrl?: string },
): Promise<StoredBundle> {
  const api = connect(options);
  const digest = await resolveBundle(api, reference, latestDigest);
  const store = await openStore(api, await readInstallation(api), options.redisUrl);
  try {
    return await readBundle(store, digest);
  } finally {
    store.redis.disconnect();
  }
}
