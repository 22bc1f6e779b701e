import type { Bundle } from "../core/bundle/pack.ts";
import type { PromoteError } from "../core/error.ts";
import type { HarnessClient } from "../core/leaf/client.ts";
import type { HistoryEntry } from "../core/resource/history.ts";
import type { PromotedBundle, Status } from "../core/resource/schema.ts";
import type { GzippedPart } from "../core/sandbox/archive.ts";
import type { PodCache } from "../core/sandbox/cache.ts";
import type { Copy } from "../core/sandbox/copy.ts";
import type { SandboxPod } from "../core/sandbox/pod.ts";
import type { Placement } from "../core/store/pins.ts";
import type { BundleHead } from "../core/store/read.ts";
import type { ElasticPool } from "./pools/pool-watch.ts";
import type { OpenRepository } from "./registry/open.ts";
import type { SignaturePolicy } from "./signatures/policy.ts";

/** Everything that the controller reads or changes. The model-based test supplies its own. */
export interface World {
  /** The resources, as last seen. */
  bundles: ReadonlyMap<string, PromotedBundle>;
  /** The ready pods of every pool, as last seen. */
  pods: ReadonlyMap<string, SandboxPod>;
  /** The pools that may be without a pod, as last seen. */
  elasticPools: ReadonlyMap<string, ElasticPool>;
  cluster: Cluster;
  store: BlobStore;
  openRepository: OpenRepository;
  /** Absent unless the installation demands signatures. */
  signatures?: SignaturePolicy;
  /** `onAway` is called each time that no replica can be reached. */
  openHarness(onAway: (error: PromoteError) => void): Harness;
  report(event: OperatorEvent): void;
}

export interface Cluster {
  /** Fails unless `bundle` is the server's latest version. Gives the version after the write. */
  writeStatus(bundle: PromotedBundle, status: Status): Promise<string>;
  listHistory(bundle: PromotedBundle): Promise<HistoryEntry[]>;
  saveHistory(bundle: PromotedBundle, entry: HistoryEntry): Promise<void>;
  deleteHistory(bundle: PromotedBundle, entry: HistoryEntry): Promise<void>;
  openCache(pod: SandboxPod): Promise<Cache>;
}

export type Cache = Pick<PodCache, keyof PodCache>;

export type Harness = Pick<
  HarnessClient,
  "submit" | "wait" | "status" | "list" | "cancel" | "close"
>;

/** A bundle that has verified. Its parts are read from the store as they are sent. */
export interface VerifiedBlob extends BundleHead {
  copy: Copy;
  parts: GzippedPart[];
  /** The hash of what its start check depends on. Absent if it needs none. */
  startKey: string | undefined;
}

/** Commands take effect in the order in which they are called. */
export interface BlobStore {
  /**
   * Verifies a bundle and renews its keys. Deletes whatever is corrupt. A part that was read at
   * `since` or later, for any bundle, is not read again if Redis can show that it is unchanged.
   */
  read(digest: string, since?: number): Promise<VerifiedBlob>;
  /** Stores the parts that are missing, within the budget for bundles. */
  write(bundle: Bundle): Promise<unknown>;
  purge(digest: string): Promise<void>;
  /** The policy by which Redis drops keys when it is full, if it does. */
  readonly evictionPolicy: string | undefined;
  isIdle(placement: Placement, idleMs: number): Promise<boolean>;
  retireUnlessPinned(placement: Placement): Promise<boolean>;
  reinstate(placements: Placement[]): Promise<void>;
}

/** What logs, metrics and Events are made from. */
export type OperatorEvent =
  | { kind: "status"; bundle: PromotedBundle; status: Status }
  | { kind: "retired"; bundle: PromotedBundle; digest: string }
  | { kind: "installed"; pod: string; digest: string; bytes: number; ms: number }
  | { kind: "damaged" | "removed"; pod: string; digest: string }
  | { kind: "pod-failed"; pod: string; reason: string; message: string }
  | { kind: "scaled"; pool: string; from: number; to: number; needed: number }
  | { kind: "reconcile-failed"; name: string; error: unknown };
