import { EFFORTS } from "../../core/claude/efforts.ts";
import { textField } from "../../core/claude/frontmatter.ts";
import type { Candidate, Collector } from "./collector.ts";
import { keyIn } from "./parts.ts";
import type { Setting } from "./settings.ts";

const SETTING_LEVELS = EFFORTS.filter((level) => level !== "max");

/** The setting effortLevel. Claude Code takes it exactly as it is spelled, and never `max`. */
export function effortOfSettings(setting: Setting | undefined, collector: Collector) {
  if (!setting) return undefined;
  const candidate = keyIn(setting.origin, "settings", "effortLevel");
  const level = SETTING_LEVELS.find((known) => known === setting.value);
  if (!level) return collector.drop(candidate, "bad_value");
  return collector.admits(candidate) ? level : undefined;
}

/** The frontmatter's `effort`. */
export function effortOfField(value: unknown, field: Candidate, collector: Collector) {
  const written = textField(value)?.toLowerCase().replace(/^med$/, "medium");
  if (written === undefined || EFFORTS.some((level) => level === written)) return written;
  return collector.drop(field, "bad_value");
}
