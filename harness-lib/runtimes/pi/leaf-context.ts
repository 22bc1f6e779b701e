import type { Restriction } from "../../../core/bundle/manifest.ts";
import type { PermissionRules } from "../../../core/claude/permissions.ts";
import type { BundleConfig } from "../../leaf/bundle-config.ts";
import type { RunningLeaf } from "../../leaf/runtime.ts";
import type { Instructions } from "./instructions.ts";
import type { Models } from "./models.ts";

/** What a leaf's conversation shares with those of its subagents. */
export interface LeafContext extends RunningLeaf {
  sessionId: string;
  config?: BundleConfig;
  instructions: Instructions;
  denied: PermissionRules;
  /** Adds deny rules, by replacing `denied`. */
  forbid(rules: string[]): void;
  restrictions: Restriction[];
  /** The settings' `env`, without the values that come from the pool. */
  variables: Record<string, string>;
  /** The files of the checkout in whose place the bundle's stand. */
  displaced: string[];
  models: Models;
  subagents: boolean;
  tools: boolean;
  /** The tools that an eval case goes without, by Claude Code's names. */
  withheld: string[];
}

/** What expanding a command or skill needs of that. */
export type EntryContext = Pick<LeafContext, "sessionId" | "workspace" | "denied"> & {
  variables?: Record<string, string>;
  restrictions?: Restriction[];
  /** Gives what the model is to be told along with a file that is attached. */
  onAttach?(path: string): string[];
};
