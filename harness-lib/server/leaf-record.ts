import type { Attachments, LeafEnvelope } from "../../core/leaf/envelope.ts";
import type { LeafResult, LeafSummary } from "../../core/leaf/result.ts";
import type { Revision } from "../../core/resource/schema.ts";
import type { LeaseRef } from "../pool/lease.ts";

/** A leaf in Redis: a hash with each of these fields as JSON. */
export interface LeafRecord {
  envelope: LeafEnvelope;
  /** The large fields of the envelope, until the leaf ends. */
  attachments?: Attachments;
  /** The hash of the envelope. */
  fingerprint: string;
  revision?: Revision;
  summary: LeafSummary;
  output: Pick<
    LeafResult,
    "text" | "findings" | "patch" | "partialPatch" | "otherWork" | "outputs" | "grade"
  >;
  /** The content of `output.outputs`, packed. */
  outputFiles?: string;
  /** For a follow-up, until it ends: what was kept of the leaf before. */
  earlier?: string;
  /** What a follow-up needs. It moves to a key of its own as the leaf ends. */
  kept?: string;
  /** Why there is no `kept`. */
  notKept?: string;
  /** The attempt that may write. A newer one takes this over, which fences the older one out. */
  owner?: string;
  /** The number of the owner's last change. */
  writes?: number;
  /** How many attempts have had a sandbox. */
  starts?: number;
  lease?: LeaseRef;
  /** It has run something in the sandbox, and must not be started again. */
  began?: boolean;
  /** The last notice of why it waits, which so is given only once. */
  told?: string;
  /** It was asked to stop, for this reason. */
  stop?: "cancelled" | "config_revoked";
}

export interface OpenLeaf {
  pool: string;
  configRef?: string;
}
