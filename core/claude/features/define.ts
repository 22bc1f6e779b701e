import type { Reason } from "../../reasons/index.ts";

/** What becomes of a thing that Claude Code reads. `reason` is listed when it stays behind. */
export type Support =
  | { kind: "every_runtime" }
  | { kind: "claude_only"; reason: Reason; chooses: Chooses }
  | { kind: "nothing_unattended" }
  | { kind: "cannot_travel"; reason: Reason };

/**
 * When a thing makes a build choose the `claude` runtime. `if_shared` is when the project's own
 * settings have it. One that does not choose travels once something else has.
 */
export type Chooses = "always" | "if_shared" | "never";

export const everyRuntime: Support = { kind: "every_runtime" };
export const nothingUnattended: Support = { kind: "nothing_unattended" };

export function claudeOnly(reason: Reason = "needs_claude_code"): Support {
  return { kind: "claude_only", reason, chooses: "always" };
}

export function claudeIfShared(): Support {
  return { kind: "claude_only", reason: "needs_claude_code", chooses: "if_shared" };
}

export function claudeIfChosen(reason: Reason = "needs_claude_code"): Support {
  return { kind: "claude_only", reason, chooses: "never" };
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
  /** Values that forbid something, and that only Claude Code enforces. */
  enforcedByClaude?: unknown[];
  /** Values that forbid what every leaf may do, although the key's others are honoured. */
  unenforced?: unknown[];
}

/** Lets a long list of keys be written as text. */
export function words(text: string): string[] {
  return text.trim().split(/\s+/);
}
