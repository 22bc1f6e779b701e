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
export function restrictionLines({ bundle, configuration, poolNeeds }: Built): string[] {
  const enforced = (bundle.manifest.restrictions ?? []).map(
    (name) => `${EFFECTS[name]} (--deny settings/${RESTRICTION_KEYS[name]} lifts this)`,
  );
  const variables = [...poolNeeds.variables].map(
    ([name, users]) =>
      `leaves are refused unless the pool sets ${name} (or --deny ${users.join(" --deny ")})`,
  );
  const programs =
    poolNeeds.programs.size > 0
      ? [`the pool must have ${bundle.manifest.programs?.join(", ")}`]
      : [];
  const unenforced = configuration.dropped
    .filter(
      ({ reason, isGuard }) =>
        reason === "not_enforced" || (isGuard && /^(hook|user_denied)$/.test(reason)),
    )
    .map(
      ({ name }) =>
        `NOT ENFORCED: ${name}. A leaf may do whatever the pool and your deny rules allow.`,
    );
  const partly = configuration.partlyEnforced.map(
    (name) =>
      `NOT ENFORCED: ${name}, but on calls that an ask rule holds back. Use PreToolUse to guard.`,
  );
  return [...enforced, ...variables, ...programs, ...new Set(unenforced), ...partly];
}
