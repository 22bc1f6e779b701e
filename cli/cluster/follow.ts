import { EventEmitter, once } from "node:events";
import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { isStatus } from "../../core/kube/api-error.ts";
import { WatchCache } from "../../core/kube/watch-cache.ts";
import { ANNOTATIONS, bundlesPath } from "../../core/resource/names.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";

/** Watches a resource from the version that was written, for as long as it asks for the same. */
export function follow(api: KubeApi, written: PromotedBundle) {
  const { name, uid, annotations } = written.metadata;
  const changes = new EventEmitter();
  const stop = new AbortController();
  let refusal: unknown;
  const cache = new WatchCache<PromotedBundle>(api, bundlesPath(api), {
    query: { fieldSelector: `metadata.name=${name}` },
    from: written,
    onChange: () => changes.emit("change"),
    onError: (error) => {
      if (isStatus(error, 401, 403)) refusal = error;
      if (refusal) changes.emit("change");
    },
  });
  void cache.start(stop.signal);
  return {
    current(): PromotedBundle {
      if (refusal) throw refusal;
      const bundle = cache.items.get(name);
      if (bundle?.metadata.uid !== uid)
        throw new PromoteError("superseded", `${name} was deleted.`);
      const rollbackTo = bundle.metadata.annotations?.[ANNOTATIONS.rollbackTo];
      if (
        bundle.spec.digest === written.spec.digest &&
        rollbackTo === annotations?.[ANNOTATIONS.rollbackTo]
      ) {
        return bundle;
      }
      throw new PromoteError(
        "superseded",
        `${name} now asks for ${shortDigest(rollbackTo ?? bundle.spec.digest)}.`,
      );
    },
    /** Says whether a version other than `seen` came in time. */
    async next(seen: PromotedBundle, ms: number): Promise<boolean> {
      if (refusal || cache.items.get(name) !== seen) return true;
      const signal = AbortSignal.timeout(Math.ceil(ms));
      return once(changes, "change", { signal }).then(Boolean, () => false);
    },
    [Symbol.dispose]: () => stop.abort(),
  };
}
