import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { KubeApi, Query } from "./api.ts";
import { ApiError, isStatus } from "./api-error.ts";

interface Watchable {
  metadata?: { name?: string; uid?: string; resourceVersion?: string };
}

interface List<T> {
  metadata: { resourceVersion: string; continue?: string };
  items: T[];
}

export interface WatchOptions<T> {
  query?: Query;
  /** Starts from this object, as just read or written, instead of from a list. */
  from?: T;
  /** Called after the cache has changed. `current` is undefined for a deletion. */
  onChange?(name: string, current: T | undefined, previous: T | undefined): void;
  /** Called for each failed list or watch. The cache tries again by itself. */
  onError?(error: unknown): void;
}

interface Progress {
  onListed?(): void;
  onWatching?(): void;
  onFailure?(error: unknown): void;
}

const MAX_BACKOFF_MS = 5000;

/**
 * A collection, kept current by list and watch. client-node's informer stops for good after a
 * reset or a 500, and does not say when it has synced.
 */
export class WatchCache<T extends Watchable> {
  readonly items = new Map<string, T>();
  /** When the watch began to fail. Undefined while it works. */
  failingSince: number | undefined = Date.now();
  readonly #api: KubeApi;
  readonly #path: string;
  readonly #options: WatchOptions<T>;
  #version: string | undefined;

  constructor(api: KubeApi, path: string, options: WatchOptions<T> = {}) {
    this.#api = api;
    this.#path = path;
    this.#options = options;
    this.#version = options.from?.metadata?.resourceVersion;
    if (options.from) this.items.set(options.from.metadata?.name ?? "", options.from);
  }

  /** Follows the collection until `signal` aborts. Resolves once the first list is in. */
  start(signal: AbortSignal): Promise<void> {
    return new Promise((onListed) => void this.#follow(signal, { onListed }));
  }

  /** As `start`, but resolves once the watch is open too, and rejects at a failure before that. */
  open(signal: AbortSignal): Promise<void> {
    return new Promise((onWatching, onFailure) => {
      void this.#follow(signal, { onWatching, onFailure }).then(() => onFailure(signal.reason));
    });
  }

  async #follow(signal: AbortSignal, progress: Progress): Promise<void> {
    for (let failures = 0; !signal.aborted; ) {
      try {
        this.#version ??= await this.#list();
        progress.onListed?.();
        await this.#watch(signal, () => {
          failures = 0;
          this.failingSince = undefined;
          progress.onWatching?.();
        });
      } catch (error) {
        if (signal.aborted) return;
        // The server no longer has this version's history: only a new list is safe.
        if (isStatus(error, 410, 504)) this.#version = undefined;
        this.failingSince ??= Date.now();
        const explained = this.#api.explain(error);
        progress.onFailure?.(explained);
        this.#options.onError?.(explained);
        failures += 1;
      }
      const backoff = Math.min(50 * 2 ** failures, MAX_BACKOFF_MS);
      await sleep(backoff, undefined, { signal }).catch(() => {});
    }
  }

  async #list(): Promise<string> {
    const listed = new Map<string, T>();
    let page: List<T> | undefined;
    do {
      const query: Query = {
        ...this.#options.query,
        limit: "500",
        continue: page?.metadata.continue,
      };
      page = await this.#api.request<List<T>>(this.#path, { query });
      for (const item of page.items) listed.set(item.metadata?.name ?? "", item);
    } while (page.metadata.continue);
    for (const name of this.items.keys()) if (!listed.has(name)) this.#set(name, undefined);
    for (const [name, item] of listed) this.#set(name, item);
    return page.metadata.resourceVersion;
  }

  async #watch(stop: AbortSignal, onOpen: () => void): Promise<void> {
    // The server ends each watch; if it does not, the connection has died in silence.
    const seconds = 45 + Math.floor(Math.random() * 30);
    const cut = new AbortController();
    const abort = () => cut.abort();
    const timer = setTimeout(abort, (seconds + 10) * 1000);
    stop.addEventListener("abort", abort);
    const query = {
      ...this.#options.query,
      watch: "true",
      allowWatchBookmarks: "true",
      resourceVersion: this.#version,
      timeoutSeconds: String(seconds),
    };
    try {
      stop.throwIfAborted();
      const input = await this.#api.open(this.#path, { query }, cut.signal);
      onOpen();
      const lines = createInterface({ input }).on("error", () => {});
      for await (const line of lines) this.#receive(JSON.parse(line));
    } finally {
      clearTimeout(timer);
      stop.removeEventListener("abort", abort);
      abort();
    }
  }

  #receive({ type, object }: { type: string; object: T & { code?: number } }): void {
    if (type === "ERROR") throw new ApiError(object.code ?? 500, JSON.stringify(object));
    this.#version = object.metadata?.resourceVersion;
    if (type === "BOOKMARK") return;
    this.#set(object.metadata?.name ?? "", type === "DELETED" ? undefined : object);
  }

  #set(name: string, current: T | undefined): void {
    const previous = this.items.get(name);
    if (previous?.metadata?.resourceVersion === current?.metadata?.resourceVersion) return;
    if (current) this.items.set(name, current);
    else this.items.delete(name);
    this.#options.onChange?.(name, current, previous);
  }
}
