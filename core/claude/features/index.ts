import type { Reason } from "../../reasons/index.ts";
import type { Row } from "./define.ts";
import { placeRows, pluginRows } from "./files.ts";
import { agentRows, ruleRows, skillRows } from "./frontmatter.ts";
import { hookRows, settingRows } from "./settings.ts";
import { variableRows } from "./variables.ts";

/**
 * The feature table: everything that Claude Code reads, and what becomes of it in a leaf. The
 * resolver, docs/features.md and the comparison with the real Claude Code all follow from it.
 */
export const FEATURES = {
  place: placeRows,
  setting: settingRows,
  hook: hookRows,
  variable: variableRows,
  skill: skillRows,
  agent: agentRows,
  rule: ruleRows,
  plugin: pluginRows,
} satisfies Record<string, Row[]>;

export type Area = keyof typeof FEATURES;
export type RuntimeName = "pi" | "claude";

export function findRow(area: Area, key: string): Row | undefined {
  const isMatch = area === "variable" ? matchesPattern : Object.is;
  return FEATURES[area].find(({ keys }) => keys.some((known) => isMatch(known, key)));
}

/**
 * Why a key with this value stays behind. Gives nothing if the runtime honours it, or if going
 * without it changes nothing. `value` is left out for a thing that has none, such as a file.
 */
export function whyBehind(
  runtime: RuntimeName,
  area: Area,
  key: string,
  value?: unknown,
): Reason | undefined {
  const row = findRow(area, key);
  if (!row) return "unknown_key";
  if (isBlank(value) || row.harmless?.includes(value)) return undefined;
  if (row.unenforced?.includes(value)) return "not_enforced";
  if (runtime === "pi" && row.enforcedByClaude?.includes(value)) return "not_enforced";
  const { support } = row;
  if (support.kind === "claude_only") return runtime === "claude" ? undefined : support.reason;
  return support.kind === "cannot_travel" ? support.reason : undefined;
}

function isBlank(value: unknown): boolean {
  return typeof value === "object" ? Object.keys(value ?? {}).length === 0 : value === "";
}

function matchesPattern(pattern: string, name: string): boolean {
  const [start = "", end] = pattern.split("*");
  if (end === undefined) return name === pattern;
  return name.startsWith(start) && name.slice(start.length).endsWith(end);
}
