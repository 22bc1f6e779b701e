import type { Requirement } from "../../../core/bundle/requirements.ts";

/** What a bundle may require of this runtime. `npm run generate` puts it in the chart. */
export const CLAUDE_FEATURES: Requirement[] = [
  "agent-max-turns",
  "agent-memory",
  "agent-skills",
  "claude-code",
  "disallowed-tools",
  "effort",
  "env",
  "evals",
  "named-files",
  "plan-mode",
  "programs",
];
