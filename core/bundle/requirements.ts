import { PromoteError } from "../error.ts";
import type { Contents, Definition, Manifest, Restriction } from "./manifest.ts";

interface RequirementInfo {
  /** Names what in a bundle needs it, as its author knows it. Empty if nothing does. */
  usedBy(contents: Contents): string[];
}

/**
 * What a bundle can need of a runtime beyond format 1. A runtime that overlooked one of these would
 * run a different workflow, so a manifest declares each that it uses in `requires`.
 */
const REQUIREMENTS = {
  "agent-max-turns": { usedBy: ({ agents }) => namesWith(agents, "maxTurns") },
  "agent-memory": { usedBy: ({ agents }) => namesWith(agents, "memory") },
  "agent-skills": { usedBy: ({ agents }) => namesWith(agents, "skills") },
  "ask-rules": { usedBy: ({ askRules }) => (askRules ? ["permissions.ask"] : []) },
  "claude-code": {
    usedBy: ({ claude }) =>
      claude?.neededBy.length === 0 ? ["--runtime claude"] : (claude?.neededBy ?? []),
  },
  "confined-reads": { usedBy: (contents) => settingsWith(contents, "confined-reads") },
  "confined-writes": { usedBy: (contents) => settingsWith(contents, "confined-writes") },
  "disallowed-tools": {
    usedBy: ({ skills, commands }) => namesWith([...skills, ...commands], "disallowedTools"),
  },
  effort: {
    usedBy: ({ effort, skills, commands, agents }) => [
      ...(effort ? ["the setting effortLevel"] : []),
      ...namesWith([...skills, ...commands, ...agents], "effort"),
    ],
  },
  env: { usedBy: ({ env }) => (env ? ["the setting env"] : []) },
  evals: { usedBy: ({ evals = [] }) => evals.map(({ name }) => `evals/${name}`) },
  "named-files": { usedBy: ({ namedFiles = [] }) => namedFiles },
  "no-embedded-commands": { usedBy: (contents) => settingsWith(contents, "no-embedded-commands") },
  "plan-mode": {
    usedBy: (contents) => [
      ...settingsWith(contents, "plan-mode"),
      ...namesWith(contents.agents, "planMode"),
    ],
  },
  programs: { usedBy: ({ programs = [] }) => programs },
} satisfies Record<string, RequirementInfo>;

export type Requirement = keyof typeof REQUIREMENTS;

export function isRequirement(name: string): name is Requirement {
  return Object.hasOwn(REQUIREMENTS, name);
}

export function requirementsOf(contents: Contents): Requirement[] {
  return Object.keys(REQUIREMENTS)
    .filter(isRequirement)
    .filter((name) => REQUIREMENTS[name].usedBy(contents).length > 0);
}

/** Throws if the bundle requires what is not among `features`. `subject` is who lacks it. */
export function refuseUnmet(
  manifest: Manifest,
  features: readonly string[],
  subject: string,
): void {
  const unmet = (manifest.requires ?? []).filter((name) => !features.includes(name));
  if (unmet.length === 0) return;
  const described = unmet.map((name) => {
    const users = isRequirement(name) ? REQUIREMENTS[name].usedBy(manifest) : [];
    const more = users.length > 5 ? ` and ${users.length - 5} more` : "";
    return users.length > 0 ? `${name} (${users.slice(0, 5).join(", ")}${more})` : name;
  });
  throw new PromoteError(
    "requirement_unmet",
    `${subject} lacks what the bundle requires: ${described.join("; ")}.`,
  );
}

function namesWith(definitions: Definition[], field: keyof Definition): string[] {
  return definitions.filter((each) => each[field] !== undefined).map(({ name }) => name);
}

function settingsWith({ restrictions }: Contents, restriction: Restriction): string[] {
  return restrictions?.includes(restriction) ? ["the settings"] : [];
}
