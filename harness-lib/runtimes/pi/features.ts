import type { Requirement } from "../../../core/bundle/requirements.ts";

/** What a bundle may require of Pi. `npm run generate` puts it in the chart, where a push reads it. */
export const PI_FEATURES: Requirement[] = [
  "agent-max-turns",
  "agent-memory",
  "agent-skills",
  "ask-rules",
  "confined-reads",
  "confined-writes",
  "disallowed-tools",
  "effort",
  "env",
  "evals",
  "named-files",
  "no-embedded-commands",
  "plan-mode",
  "programs",
];
