import { digestSchema } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { readInstallation } from "../../core/installation.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { nameSchema } from "../../core/lockfile.ts";
import { readBundle, type StoredBundle } from "../../core/store/read.ts";
import { connect, getBundle } from "./connect.ts";
import { openStore } from "./store.ts";

/** Reads and verifies a digest, or what the PromotedBundle of that name serves. */
export async function fetchBundle(
  reference: string,
  options: ClusterOptions & { redisUrl?: string },
): Promise<StoredBundle> {
  const isName = nameSchema.safeParse(reference).success;
  if (!isName && !digestSchema.safeParse(reference).success) {
    throw new PromoteError("usage", `"${reference}" is neither a name nor a digest.`, {
      hint: "Give a name from `promote status`, or sha256: and all 64 hex digits.",
    });
  }
  const api = connect(options);
  const resource = isName ? await getBundle(api, reference) : undefined;
  const store = await openStore(api, await readInstallation(api), options.redisUrl);
  try {
    return await readBundle(store, resource?.status?.digest ?? resource?.spec.digest ?? reference);
  } finally {
    store.redis.disconnect();
  }
}
