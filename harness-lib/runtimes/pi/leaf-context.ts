import type { PermissionRules } from "../../../core/claude/permissions.ts";
import type { BundleConfig } from "../../leaf/bundle-config.ts";
import type { RunningLeaf } from "../../leaf/runtime.ts";
import type { Agent } from "./agents.ts";
import type { Instructions } from "./instructions.ts";
import type { Models, PiModel } from "./models.ts";

/** What a leaf's conversation shares with those of its subagents. */
export interface LeafContext extends RunningLeaf {
  sessionId: string;
  config?: BundleConfig;
  instructions: Instructions;
  denied: PermissionRules;
  models: Models;
  subagents: boolean;
  tools: boolean;
}

/** What expanding a command or skill needs of that. */
export type EntryContext = Pick<LeafContext, "sessionId" | "workspace" | "denied">;

export interface Conversation {
  prompt: string;
  model: PiModel;
  agent?: Agent;
  /** 0 for the leaf's own. */
  depth: number;
}
