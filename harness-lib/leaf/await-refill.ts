import { setTimeout as sleep } from "node:timers/promises";
import { hasKind, PromoteError } from "../../core/error.ts";
import { OUTAGE_MS } from "../../core/outage.ts";
import { currentReady, listedRevisions, type PromotedBundle } from "../../core/resource/schema.ts";
import { lossChannel, type Store } from "../../core/store/keys.ts";
import { fromStore } from "../../core/store/redis.ts";

export type Resources = ReadonlyMap<string, PromotedBundle>;

const RETRY_MS = 250;

/**
 * Repeats a read of a bundle that Redis has lost, for as long as the operator may yet fetch it. The
 * operator takes a revision out of the status when it cannot.
 */
export async function throughRefill<T>(
  store: Store,
  resources: Resources,
  digest: string,
  read: () => Promise<T>,
): Promise<T> {
  const until = Date.now() + OUTAGE_MS;
  for (;;) {
    try {
      return await read();
    } catch (error) {
      if (!hasKind(error, "blob_lost")) throw error;
      const bundles = [...resources.values()];
      if (Date.now() >= until || !bundles.some((bundle) => mayRefill(bundle, digest)))
        throw withCause(error, bundles, digest);
    }
    // Otherwise the operator would notice only in its next round.
    await fromStore(store.redis.publish(lossChannel(store), digest));
    await sleep(RETRY_MS);
  }
}

function mayRefill({ spec, status }: PromotedBundle, digest: string): boolean {
  const revision = listedRevisions(status).find((each) => each.digest === digest);
  return revision !== undefined && (revision.repository ?? spec.source) !== undefined;
}

function withCause(error: PromoteError, bundles: PromotedBundle[], digest: string): PromoteError {
  const bundle = bundles.find(({ spec }) => spec.source && spec.digest === digest);
  const ready = bundle && currentReady(bundle);
  if (ready?.status !== "False") return error;
  return new PromoteError(error.code, `${error.message} ${ready.message}`);
}
