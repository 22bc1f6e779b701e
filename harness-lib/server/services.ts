import type { EventEmitter } from "node:events";
import type { Logger } from "pino";
import type { Store } from "../../core/store/keys.ts";
import type { LeafServices } from "../leaf/execute.ts";
import type { Pods } from "../pool/pods.ts";
import type { SandboxPool } from "../pool/pool.ts";
import type { Ledger } from "./ledger/ledger.ts";
import type { Holds } from "./line/holds.ts";
import type { Line } from "./line/line.ts";
import type { Metrics } from "./metrics.ts";
import type { Records } from "./records.ts";
import type { HarnessSettings } from "./settings.ts";
import type { Outbox } from "./webhook/outbox.ts";
import type { WebhookSettings } from "./webhook/settings.ts";

/** The parts of one harness replica. */
export interface Services extends Omit<LeafServices, "sandboxes"> {
  settings: HarnessSettings;
  log: Logger;
  metrics: Metrics;
  store: Store;
  records: Records;
  ledger: Ledger;
  outbox: Outbox;
  /** Absent if the chart sets none. */
  webhook?: WebhookSettings;
  holds: Holds;
  /**
   * Emits `leaf:<sessionId>` when any replica changes that leaf, and `stopping:<sessionId>` when it has
   * ended or is asked to. Messages can be lost, so poll too.
   */
  changes: EventEmitter;
  line: Line;
  sandboxes: Pick<SandboxPool, "offer" | "freePlaces" | "release" | "changes">;
  pods: Pick<Pods, "pools" | "ready" | "stateOf" | "openShell">;
}
