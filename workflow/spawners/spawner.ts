import { PromoteError } from "../../core/error.ts";
import type { LeafEnvelope } from "../../core/leaf/envelope.ts";
import type { OtherWork } from "../../core/leaf/other-work.ts";
import type { Reason } from "../../core/reasons/index.ts";
import type { AgentOptions } from "../api.ts";

/** Runs agents on one harness. */
export interface Spawner {
  /** The options that this harness cannot honour. An agent that sets one is refused. */
  unsupported: (keyof AgentOptions)[];
  reportsCost: boolean;
  /** Whether its children work in this machine's checkout. */
  local: boolean;
  probe(signal: AbortSignal): Promise<Credentials>;
  /**
   * Runs one child, and settles only once it is gone. What went wrong with the child is in the
   * reply. What is thrown would go wrong for any child, and fails the run.
   */
  spawn(request: SpawnRequest): Promise<Reply>;
  /** Checks a repository out where the children work, and merges patches into it, with no model. */
  merge?(request: MergeRequest, signal: AbortSignal): Promise<Merged>;
}

export type MergeRequest = Pick<
  LeafEnvelope,
  "run" | "repoUrl" | "ref" | "startPatches" | "applyPatches"
>;

export interface Merged {
  commit: string;
  /** What `applyPatches` changed, after `startPatches`. */
  patch: string;
}

export interface Credentials {
  /** Whether there is a subscription's login. Undefined if the harness would not say. */
  login?: boolean;
  /** The name of what would be billed instead of the login. */
  key?: string;
  /** The user chose `key` in so many words, so it overrides nothing silently. */
  chosen?: boolean;
}

export interface SpawnRequest {
  prompt: string;
  options: AgentOptions & { timeoutMs: number };
  cwd: string;
  /** Something that the child must know besides its prompt. */
  note?: string;
  /** The changes of other agents, with which its checkout starts. */
  startPatches?: string[];
  /** Variables to add for a local child. */
  env: Record<string, string>;
  /** The child may only answer, because an earlier one has done the task. */
  withoutTools?: boolean;
  /** For a harness that keeps the run's spending itself. */
  run: Pick<LeafEnvelope, "run" | "firstRun" | "maxRunCostUsd">;
  /** Under a cost limit: what is left of it, and where to report while the child is at work. */
  budget?: Budget;
  /** A child that an earlier run started for this agent, and whose end it did not see. */
  earlierChild?: string;
  /** The id that this very child was given before the run lost its process. It may not have started. */
  startedAs?: string;
  /**
   * Must be called before the child can do anything, with its id if that is known by then. A child
   * that can outlive this process starts only once this has resolved.
   */
  onStart(childId?: string): Promise<void>;
  signal: AbortSignal;
}

export interface Budget {
  usd: number;
  /** All that the child has spent so far. Undefined if its model has no price. */
  onCost(costUsd: number | undefined): void;
  /** Resolves once the run has a local child, of whose cost the cluster knows nothing. */
  spentLocally: Promise<void>;
}

/** The run as a whole may spend no more. An agent's own failure can have the same code. */
export class RunAtLimit extends PromoteError {}

export interface Reply {
  text: string;
  error?: { code: Reason; message: string };
  /** The cluster stopped it at a limit that holds for the run's other leaves too. */
  atSharedLimit?: boolean;
  childId?: string;
  costUsd?: number;
  tokens?: { input: number; output: number };
  /** How long the child waited for a place before it started. */
  queuedMs?: number;
  denied?: string[];
  /** What the child left undone, although it replied. */
  warnings?: string[];
  findings?: unknown[];
  patch?: string;
  otherWork?: OtherWork[];
  /** It failed because some of its changes could not be given. */
  leftWork?: boolean;
}

/** What the user chose for every local child of a run. */
export interface LocalSettings {
  subscriptionOnly: boolean;
  fullAccess: boolean;
}
