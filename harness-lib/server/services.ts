import type { EventEmitter } from "node:events";
import type { Logger } from "pino";
import type { Store } from "../../core/store/keys.ts";
import type { LeafServices } from "../leaf/execute.ts";
import type { Pods } from "../pool/pods.ts";
import type { Holds } from "./holds.ts";
import type { Metrics } from "./metrics.ts";
import type { LeafQueue } from "./queue.ts";
import type { Records } from "./records.ts";
import type { HarnessSettings } from "./settings.ts";

/** The parts of one harness replica. */
export interface Services extends LeafServices {
  settings: HarnessSettings;
  log: Logger;
  metrics: Metrics;
  store: Store;
  records: Records;
  holds: Holds;
  /** Emits `leaf:<sessionId>` when any replica changes that leaf. Messages can be lost, so poll too. */
  changes: EventEmitter;
  queue: Pick<LeafQueue, "add">;
  pods: Pick<Pods, "pools" | "ready" | "stateOf" | "openShell">;
}
