import { readInstallation } from "../../core/installation.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import { latestDigest, resolveBundle } from "../../core/resource/reference.ts";
import { openStore } from "./store.ts";

export type StoreOptions = ClusterOptions & { redisUrl?: string };

/** Opens the store for reading bundles. A reference is a digest, or the name of a PromotedBundle. */
export async function openStored<const References extends string[]>(
  references: References,
  options: StoreOptions,
) {
  const api = connect(options);
  const digests = await Promise.all(
    references.map((each) => resolveBundle(api, each, latestDigest)),
  );
  const store = await openStore(api, await readInstallation(api), options.redisUrl);
  return {
    store,
    digests: digests as { [Index in keyof References]: string },
    [Symbol.dispose]: () => store.redis.disconnect(),
  };
}
