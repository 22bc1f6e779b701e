import type { Restriction } from "../../core/bundle/manifest.ts";
import type { Built } from "../build-bundle.ts";
import { RESTRICTION_KEYS } from "../resolve/restrictions.ts";

const EFFECTS: Record<Restriction, string> = {
  "confined-reads": "leaves read only their own files",
  "confined-writes": "leaves write only their own files",
  "no-embedded-commands": "leaves skip !`commands`",
  "plan-mode": "leaves only plan, and edit nothing",
};

/** What will stop leaves, and what their user may wrongly count on to stop them. */
export function restrictionLines({ bundle, configuration }: Built): string[] {
  const enforced = (bundle.manifest.restrictions ?? []).map(
    (name) => `${EFFECTS[name]} (--deny settings/${RESTRICTION_KEYS[name]} lifts this)`,
  );
  const namesFor = (code: string) =>
    configuration.dropped.filter(({ reason }) => reason === code).map(({ name }) => name);
  const variables = namesFor("pool_variable").map(
    (key) =>
      `leaves are refused unless the pool sets ${key.replace("env/", "")} (or --deny ${key})`,
  );
  // These hooks are how people block calls.
  const guards = namesFor("hook").filter((name) => name.endsWith("/PreToolUse"));
  const unenforced = [...namesFor("not_enforced"), ...guards].map(
    (name) => `NOT ENFORCED: ${name}. A leaf may do whatever the pool and your deny rules allow.`,
  );
  return [...enforced, ...variables, ...unenforced];
}
