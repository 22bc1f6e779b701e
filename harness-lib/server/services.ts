import type { EventEmitter } from "node:events";
import type { Logger } from "pino";
import type { Store } from "../../core/store/keys.ts";
import type { Admission } from "../leaf/admit.ts";
import type { ConfigResolver } from "../leaf/bundle-config.ts";
import type { Pods } from "../pool/pods.ts";
import type { SandboxPool } from "../pool/pool.ts";
import type { Models } from "../runtimes/pi/models.ts";
import type { Metrics } from "./metrics.ts";
import type { LeafQueue } from "./queue.ts";
import type { Records } from "./records.ts";
import type { HarnessSettings } from "./settings.ts";

/** The parts of one harness replica. */
export interface Services {
  settings: HarnessSettings;
  log: Logger;
  metrics: Metrics;
  store: Store;
  records: Records;
  /** Emits `leaf:<sessionId>` when any replica changes that leaf. Messages can be lost, so poll too. */
  changes: EventEmitter;
  queue: Pick<LeafQueue, "add">;
  admission: Pick<Admission, "admit" | "revoked">;
  configs: ConfigResolver;
  models: Models;
  pods: Pick<Pods, "pools">;
  sandboxes: Pick<SandboxPool, "lease" | "release">;
}
