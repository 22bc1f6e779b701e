import type { Definition } from "../../core/bundle/manifest.ts";
import type { Requirement } from "../../core/bundle/requirements.ts";
import type { LeafEnvelope } from "../../core/leaf/envelope.ts";
import type { EventBody, Finding, Usage } from "../../core/leaf/result.ts";
import type { Secrets } from "../workspace/mask.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { BundleConfig } from "./bundle-config.ts";
import type { MemoryFile } from "./memory.ts";

/** What runs the model loop. Admission, pods, checkouts, patches and records are the same for all. */
export interface Runtime {
  readonly name: string;
  /** The harness refuses a bundle that requires anything else. */
  readonly features: readonly Requirement[];
  /** The runtime's own credentials, which are masked in all that leaves a leaf. */
  readonly secrets: Secrets;
  /** For eval cases. Pi's also serves those that run on Claude Code. */
  readonly judge?: Judge;
  /** Throws for whatever would make the turn fail, and can be known without a pod or a model call. */
  plan(request: TurnRequest): Turn;
  /**
   * Loads the bundle as a turn would, with no model call and no need of a model key. It throws
   * `start_failed`, or a more exact reason, if any of it does not load. The programs and variables
   * that the bundle names have been checked already.
   */
  checkStart(leaf: RunningLeaf, request: TurnRequest): Promise<void>;
}

/** Pi also runs the leaves that have no bundle. */
export interface Runtimes {
  pi: Runtime;
  claude?: Runtime;
}

export interface TurnRequest {
  envelope: LeafEnvelope;
  config?: BundleConfig;
  /** Absent if the envelope has a prompt. */
  entry?: { definition: Definition; body: string };
  /** An eval case's list. core/evals/tools.ts says which tools the leaf then goes without. */
  allowedTools?: string[];
}

/** Gives the model's last message. Anything less is thrown. It may be run again, in another pod. */
export type Turn = (leaf: RunningLeaf) => Promise<string>;

/** What a turn works with. Its workspace already has the private files and any checkout. */
export interface RunningLeaf {
  workspace: Workspace;
  memory: MemoryFile[];
  /** For each conversation. */
  maxTurns: number;
  signal: AbortSignal;
  emit(event: EventBody): void;
  /**
   * Comes before every model call. At a limit on spending it stops the leaf, and throws. Dispose of
   * what it gives once the call has ended and `spend` has its usage.
   */
  beginCall(): Promise<Disposable>;
  /** `model` is the id of the model that was called. */
  spend(usage: Usage, model?: string): void;
  /** Throws if the leaf has reported too many. */
  report(finding: Finding): void;
  /** For the system prompt: what the leaf was given, and what it is to give back. */
  notes?: string[];
  /** Set for a follow-up: what `keepConversation` gave in the leaf before. */
  earlierConversation?: unknown[];
  /** `read` gives the conversation's entries as JSON values. It is called once the turn has ended. */
  keepConversation?(read: ReadConversation): void;
  /** Set for an eval case. It takes every message, whole, as a line of Claude Code's stream-json. */
  trace?(message: object): void;
}

export type ReadConversation = (workspace: Workspace) => Promise<unknown[]>;

/** The model behind the `llm` and `baseline` graders. It is called from the harness, on any runtime. */
export interface Judge {
  /** Makes one model call, which is metered with the leaf. It throws unless it gets a whole answer. */
  ask(leaf: RunningLeaf, question: Question): Promise<string>;
}

export interface Question {
  system: string;
  text: string;
  image?: { path: string; data: Buffer; type: string };
}
