import type { DenyRules } from "../../../core/claude/permissions.ts";
import type { EventBody, Finding, Usage } from "../../../core/leaf/result.ts";
import type { BundleConfig } from "../../leaf/bundle-config.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import type { Instructions } from "./instructions.ts";
import type { Models } from "./models.ts";

/** What a leaf's conversation shares with those of its subagents. */
export interface LeafContext {
  sessionId: string;
  config?: BundleConfig;
  instructions: Instructions;
  workspace: Workspace;
  denied: DenyRules;
  models: Models;
  /** For each conversation. */
  maxTurns: number;
  subagents: boolean;
  tools: boolean;
  signal: AbortSignal;
  emit(event: EventBody): void;
  spend(usage: Usage): void;
  /** Throws if the leaf has reported too many. */
  report(finding: Finding): void;
}
