import { expect } from "vitest";
import { Controller } from "../../operator/controller.ts";
import { liveStore } from "../../operator/live-store.ts";
import { repositoryOpener } from "../../operator/registry/open.ts";
import { listenToStore } from "../../operator/store/events.ts";
import { lockfileOf } from "../support/bundles.ts";

const DEFAULTS = { pool: "main", minReady: 1, revisionHistoryLimit: 3, interval: "5m" };

/** A controller over a real Redis and real registries. Its cluster, with one pod, is in memory. */
export async function startOperator(store, secrets: Record<string, string>, policy) {
  const resources = new Map();
  const history = new Map();
  const secretsRead: string[] = [];
  let version = 0;

  function save(resource) {
    const { name } = resource.metadata;
    const metadata = { ...resource.metadata, resourceVersion: String(++version) };
    resources.set(name, JSON.parse(JSON.stringify({ ...resource, metadata })));
    controller.bundleChanged(name);
    return metadata.resourceVersion;
  }

  const entriesOf = ({ metadata }) => history.get(metadata.name) ?? [];
  const cluster = {
    listHistory: async (bundle) => entriesOf(bundle),
    async saveHistory(bundle, entry) {
      const others = entriesOf(bundle).filter(({ digest }) => digest !== entry.digest);
      history.set(
        bundle.metadata.name,
        [entry, ...others].sort((a, b) => b.number - a.number),
      );
    },
    async writeStatus({ metadata }, status) {
      const stored = resources.get(metadata.name);
      if (stored.metadata.resourceVersion !== metadata.resourceVersion) throw new Error("409");
      return save({ ...stored, status });
    },
    openCache: async () => cacheInMemory(),
  };
  const api = {
    path: (_version, _plural, name) => name,
    async request(name: string) {
      secretsRead.push(name);
      if (!secrets[name]) throw new Error("not found");
      return { data: { ".dockerconfigjson": btoa(secrets[name]) } };
    },
  };
  const own = { ...store, redis: store.redis.duplicate() };
  const controller = new Controller(
    {
      bundles: resources,
      pods: new Map([["pod", { name: "pod", identity: "1", pool: "main", environment: "" }]]),
      elasticPools: new Map(),
      cluster,
      store: liveStore(own),
      openRepository: repositoryOpener(api, policy, { env: {}, stallMs: 60_000 }),
      report() {},
    },
    { retireAfterMs: 3600_000 },
  );
  const stopListening = listenToStore(own, {
    onPush: (digest) => controller.blobPushed(digest),
    onLoss: (digest) => controller.blobLost(digest),
    onRoomRequest() {},
    onReconnect() {},
    onDemand() {},
    onError() {},
  });
  await expect.poll(() => store.redis.pubsub("CHANNELS")).not.toEqual([]);

  return {
    controller,
    resources,
    secretsRead,
    get: (name: string) => resources.get(name),
    apply(name: string, bundle, spec: object) {
      const old = resources.get(name) ?? { metadata: { name, uid: name, generation: 0 } };
      const metadata = { ...old.metadata, generation: old.metadata.generation + 1 };
      const lockfile = lockfileOf(bundle, name);
      save({ ...old, metadata, spec: { ...DEFAULTS, digest: bundle.digest, lockfile, ...spec } });
    },
    annotate(name: string, annotations: object) {
      const old = resources.get(name);
      save({ ...old, metadata: { ...old.metadata, annotations } });
    },
    stop() {
      controller.stop();
      stopListening();
      own.redis.disconnect();
    },
  };
}

function cacheInMemory() {
  const copies = new Set();
  return {
    list: async () => ({ digests: [...copies], leftovers: [] }),
    isIntact: async ({ digest }) => copies.has(digest),
    async install(_bundle, { digest }) {
      copies.add(digest);
      return { sentBytes: 1, diskBytes: 1 };
    },
    measure: async () => 0,
    prepare: async () => {},
    remove: async (digest) => void copies.delete(digest),
    close() {},
  };
}
