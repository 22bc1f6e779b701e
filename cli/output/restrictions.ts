import type { Built } from "../build-bundle.ts";
import { type Limit, RESTRICTION_KEYS } from "../resolve/restrictions.ts";

const EFFECTS: Record<Limit, string> = {
  "allow-list": "leaves may do only what an allow rule names",
  "confined-reads": "leaves read only their own files",
  "confined-writes": "leaves write only their own files",
  "no-embedded-commands": "leaves skip !`commands`",
  "plan-mode": "leaves only plan, and edit nothing",
};

/** What will stop leaves, and what their user may wrongly count on to stop them. */
export function restrictionLines({ bundle, configuration, poolNeeds }: Built): string[] {
  const enforced = configuration.limits.map(
    (name) =>
      `${EFFECTS[name]} (--deny settings/${RESTRICTION_KEYS[name === "allow-list" ? "plan-mode" : name]} lifts this)`,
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
      `NOT ENFORCED: ${name} is asked only about calls that an ask rule names. Guard with PreToolUse.`,
  );
  return [...enforced, ...variables, ...programs, ...new Set(unenforced), ...partly];
}
