import type { PromoteError } from "../../core/error.ts";
import type { Secrets } from "../workspace/mask.ts";
import type { RunningLeaf } from "./runtime.ts";

/** How a model loop that runs in a pod reaches the models, without the provider's key. */
export interface ModelAccess {
  readonly secrets: Secrets;
  /** Gives the provider's id for an alias or an id, or the default's. Throws if it cannot be served. */
  resolve(name?: string): string;
  /** Lets one leaf call the installation's aliases and `models`, its own first, and meters each call. */
  grant(leaf: RunningLeaf, models: string[]): ModelGrant;
}

/** It ends when it is disposed of or its leaf stops, and calls in flight are then cut off. */
export interface ModelGrant extends Disposable {
  readonly token: string;
  /** The variables that lead Claude Code to the gateway, and say what each alias means there. */
  readonly variables: Record<string, string>;
  /** What Claude Code is to call the model with this id. */
  nameOf(id: string): string;
  /** Why the latest call failed, if it did. Claude Code's own account can be tampered with. */
  readonly failure: PromoteError | undefined;
}
