import { EventEmitter } from "node:events";
import { connect } from "node:net";
import { HarnessClient } from "../../core/leaf/client.ts";
import { createLogger } from "../../core/logger.ts";
import { Admission, ConfigResolver, removeWorkspace } from "../../harness-lib/index.ts";
import { Harness } from "../../harness-lib/server/harness.ts";
import { harnessSettingsSchema } from "../../harness-lib/server/settings.ts";

export const TOKEN = "made-up-bearer-token";

/** A pool that always has a place, which `lease` gives. */
export function endlessPool(lease) {
  return {
    changes: new EventEmitter(),
    freePlaces: async () => Infinity,
    offer: async () => ({ confirm: lease }),
    release: async () => {},
  };
}

/**
 * A harness in this process, whose leaves run in local shells. `resources` is what the API server
 * would list. No watch runs, so each admission is a live read.
 */
export async function startReplica({
  store,
  runtime,
  sandboxes,
  resources = [],
  pool = undefined,
  ...parts
}) {
  const api = { path: () => "", request: async () => ({ items: resources }) };
  const lease = async () => {
    const sandbox = sandboxes();
    const release = () => removeWorkspace(sandbox);
    return { ...sandbox, ref: { pod: "local" }, signal: new AbortController().signal, release };
  };
  const harness = new Harness({
    store,
    runtimes: { pi: runtime },
    log: createLogger("silent"),
    configs: new ConfigResolver(store),
    settings: harnessSettingsSchema.parse({ concurrency: 2, drainSeconds: 0 }),
    admission: new Admission(api, store),
    pods: { pools: () => new Set(["default"]) },
    sandboxes: pool ?? endlessPool(lease),
    ...parts,
  });
  const { port, http2Port } = await harness.start({
    token: TOKEN,
    port: 0,
    http2Port: 0,
    host: "127.0.0.1",
  });
  const clients: HarnessClient[] = [];
  const clientOf = (user?: string) => {
    const dial = async () => connect(http2Port, "127.0.0.1");
    clients.push(new HarnessClient(dial, TOKEN, Promise.resolve(user)));
    return clients.at(-1);
  };
  const stop = () =>
    harness.stop().finally(() => {
      for (const client of clients) client.close();
    });
  return { url: `http://127.0.0.1:${port}`, http2Port, client: clientOf(), clientOf, stop };
}
