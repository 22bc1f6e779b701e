import { EventEmitter } from "node:events";
import { digestSchema } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { WatchCache } from "../../core/kube/watch-cache.ts";
import { isOfKind, isReason } from "../../core/reasons/index.ts";
import { bundlesPath } from "../../core/resource/names.ts";
import { listBundles } from "../../core/resource/read.ts";
import { digestsOf } from "../../core/resource/reference.ts";
import { revokedDigests } from "../../core/resource/revocation.ts";
import {
  currentReady,
  listedRevisions,
  type PromotedBundle,
  type Revision,
  runnableRevisions,
} from "../../core/resource/schema.ts";
import type { Store } from "../../core/store/keys.ts";
import { pin } from "../../core/store/pins.ts";

/** A leaf removes its pin when it ends, so this only bounds what a crash can leave. */
export const PIN_MS = 7 * 24 * 60 * 60_000;

export interface AdmitRequest {
  configRef: string;
  pool?: string;
  /** Whose pin it is. Give the same to `unpin`. */
  holder: string;
  ttlMs: number;
  /** A start check or an eval case, which may also run a revision that waits for its checks. */
  isCheck?: boolean;
}

/** Decides which digests leaves may run, from the namespace's PromotedBundles. */
export class Admission {
  readonly bundles: WatchCache<PromotedBundle>;
  readonly #api: KubeApi;
  readonly #store: Store;
  readonly #changes = new EventEmitter().setMaxListeners(0);

  constructor(
    api: KubeApi,
    store: Store,
    hooks: { onChange?(): void; onError?(error: unknown): void } = {},
  ) {
    this.#api = api;
    this.#store = store;
    this.bundles = new WatchCache(api, bundlesPath(api), {
      onError: hooks.onError,
      onChange: () => {
        this.#changes.emit("change");
        hooks.onChange?.();
      },
    });
  }

  /** Resolves once the resources are known, and follows them until `signal` aborts. */
  start(signal: AbortSignal): Promise<void> {
    return this.bundles.start(signal);
  }

  /** Gives the revision, pinned, or throws the reason why no leaf may run it. */
  async admit(request: AdmitRequest): Promise<Revision> {
    const { configRef, holder, ttlMs, isCheck } = request;
    if (!digestSchema.safeParse(configRef).success) throw invalidConfigRef(configRef);
    let found = findRevision([...this.bundles.items.values()], request);
    // The watch may lag behind a push that has just returned.
    if (found instanceof PromoteError) {
      found = findRevision(await listBundles(this.#api), request);
    }
    if (found instanceof PromoteError) throw found;
    if (await pin(this.#store, found, holder, ttlMs, { isUse: !isCheck })) return found;
    throw new PromoteError("config_deleted", `${configRef} has retired.`);
  }

  /** The names of the resources that ask for a digest, have admitted it or have revoked it. */
  namesOf(digest: string): string[] {
    return [...this.bundles.items.values()]
      .filter((bundle) => digestsOf([bundle]).includes(digest))
      .map(({ metadata }) => metadata.name);
  }

  revoked(): Set<string> {
    return revokedDigests(this.bundles.items.values());
  }

  /** Gives a signal that aborts when the digest is revoked, until it is disposed of. */
  watchRevocation(digest: string | undefined): Disposable & { signal: AbortSignal } {
    const revocation = new AbortController();
    const check = () => {
      if (digest && this.revoked().has(digest)) revocation.abort(revokedError(digest));
    };
    check();
    this.#changes.on("change", check);
    return {
      signal: revocation.signal,
      [Symbol.dispose]: () => this.#changes.off("change", check),
    };
  }
}

export function invalidConfigRef(configRef: unknown): PromoteError {
  const shown = JSON.stringify(configRef).slice(0, 100);
  return new PromoteError(
    "config_invalid",
    `configRef: ${shown} is not sha256: and 64 hex digits.`,
  );
}

export function revokedError(digest: string): PromoteError {
  return new PromoteError("config_revoked", `${digest} was revoked.`);
}

function findRevision(bundles: PromotedBundle[], request: AdmitRequest): Revision | PromoteError {
  const { configRef: digest, pool } = request;
  if (revokedDigests(bundles).has(digest)) return revokedError(digest);
  const matches = bundles.flatMap((bundle) => revisionIn(bundle, request) ?? []);
  const where = pool ? ` in the pool "${pool}"` : "";
  return (
    matches.find((match) => !(match instanceof PromoteError)) ??
    matches[0] ??
    new PromoteError("config_unknown", `No PromotedBundle has ${digest}${where}.`)
  );
}

/** Gives nothing if the resource does not know the digest, and an error if it may not run. */
function revisionIn(bundle: PromotedBundle, { configRef: digest, pool, isCheck }: AdmitRequest) {
  const { metadata, spec, status } = bundle;
  const isWanted = (each: { digest: string; pool: string }) =>
    each.digest === digest && (pool === undefined || each.pool === pool);
  const revision = (isCheck ? listedRevisions(status) : runnableRevisions(status)).find(isWanted);
  if (!revision && !isWanted(spec)) return undefined;
  const subject = `${digest}, of the bundle "${metadata.name}",`;
  if (metadata.deletionTimestamp) {
    return new PromoteError("config_deleted", `${subject} is being deleted.`);
  }
  // The conditions are about the spec's digest, and say nothing of earlier revisions.
  const ready = spec.digest === digest ? currentReady(bundle) : undefined;
  const message = `${subject} is not ready. ${ready?.message ?? "The operator has not seen it yet."}`;
  if (ready && isReason(ready.reason) && isOfKind(ready.reason, "blob_lost", "blob_unusable")) {
    return new PromoteError(ready.reason, message);
  }
  return revision ?? new PromoteError("config_not_ready", message);
}
