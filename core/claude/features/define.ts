import type { Reason } from "../../reasons/index.ts";

/** What becomes of a thing that Claude Code reads. `reason` is listed when it stays behind. */
export type Support =
  | { kind: "every_runtime" }
  | { kind: "claude_only"; reason: Reason }
  | { kind: "nothing_unattended" }
  | { kind: "cannot_travel"; reason: Reason };

export const everyRuntime: Support = { kind: "every_runtime" };
export const nothingUnattended: Support = { kind: "nothing_unattended" };

export function claudeOnly(reason: Reason = "needs_claude_code"): Support {
  return { kind: "claude_only", reason };
}

export function cannotTravel(reason: Reason): Support {
  return { kind: "cannot_travel", reason };
}

/** Keys that share a fate. Moving a key to another row is all that it takes to change its fate. */
export interface Row {
  /** As Claude Code spells them. */
  keys: string[];
  support: Support;
  /** What they are for, in a few words, for the docs. */
  about: string;
  /** Values that ask for what a leaf does anyway, so that nothing stays behind. */
  harmless?: unknown[];
  /** Values that forbid what Pi allows, although it honours the key's others. */
  unenforced?: unknown[];
}

/** Lets a long list of keys be written as text. */
export function words(text: string): string[] {
  return text.trim().split(/\s+/);
}
