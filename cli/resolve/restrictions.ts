import type { Restriction } from "../../core/bundle/manifest.ts";
import type { Collector } from "./collector.ts";
import { keyIn } from "./parts.ts";
import type { Setting } from "./settings.ts";

/** `allow-list` is the mode dontAsk, which only Claude Code enforces. */
export type Limit = Restriction | "allow-list";

/** The setting behind each restriction. */
export const RESTRICTION_KEYS: Record<Restriction, string> = {
  "confined-reads": "permissions.blockReadsOutsideWorkingDirectories",
  "confined-writes": "permissions.blockWritesOutsideWorkingDirectories",
  "no-embedded-commands": "disableSkillShellExecution",
  "plan-mode": "permissions.defaultMode",
};

/** `layers` has each settings file by key, and the last has the last word. */
export function collectRestrictions(
  layers: Map<string, Setting>[],
  collector: Collector,
): Restriction[] | undefined {
  const restrictions = (Object.keys(RESTRICTION_KEYS) as Restriction[]).filter((restriction) => {
    const key = RESTRICTION_KEYS[restriction];
    const settings = layers.flatMap((layer) => layer.get(key) ?? []);
    const cause = causeOf(restriction, settings);
    return cause && collector.admits(keyIn(cause.origin, "settings", key));
  });
  return restrictions.length > 0 ? restrictions : undefined;
}

/** The setting that turns a restriction on, if one does. A misspelled `true` counts as one. */
function causeOf(restriction: Restriction, settings: Setting[]): Setting | undefined {
  const last = settings.at(-1);
  if (restriction === "plan-mode") return last?.value === "plan" ? last : undefined;
  if (restriction === "no-embedded-commands") return last?.value ? last : undefined;
  // As in Claude Code, no file can lift a block that another sets.
  return settings.findLast(({ value }) => value);
}
