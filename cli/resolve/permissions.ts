import { dirname, join } from "node:path";
import type { Contents } from "../../core/bundle/manifest.ts";
import { ruleFile } from "../../core/bundle/rule-files.ts";
import { matchesWildcard, parseRule, type RuleList } from "../../core/claude/tool-rule.ts";
import type { Collector } from "./collector.ts";
import { isWithin, portablePath } from "./disk.ts";
import type { Locations } from "./locations.ts";
import type { Settings } from "./settings.ts";

/** Adds permissions.deny and permissions.ask, as one file for each list of each settings file. */
export function collectPermissionRules(
  collector: Collector,
  { denyRules, askRules }: Settings,
): Pick<Contents, "askRules"> {
  // Rules alone are nothing to promote.
  if (collector.files.size === 0) return {};
  collectLists(collector, "deny", denyRules);
  const paths = collectLists(collector, "ask", askRules);
  return paths.length > 0 ? { askRules: paths } : {};
}

/** Gives the paths in the bundle. */
function collectLists(
  collector: Collector,
  kind: RuleList["kind"],
  lists: Settings["denyRules"],
): string[] {
  const { locations } = collector;
  const paths: string[] = [];
  for (const { origin, rules } of lists) {
    const isUsers = dirname(origin) === locations.configDir;
    const owner = isWithin(locations.managedDir, origin) ? "managed" : "project";
    const key = `permissions/${isUsers ? "user" : owner}${kind === "ask" ? "/ask" : ""}`;
    if (rules.length === 0 || !collector.admits({ kind: "file", origin, key, part: "" })) continue;
    const portable = rules.map((rule) => portableRule(rule, isUsers, locations));
    const forProject = portable.flatMap((rule) => ruleForProject(rule, locations) ?? []);
    const added = new Set(forProject.filter((rule) => !portable.includes(rule)));
    const personal = isUsers || origin !== join(locations.workDir, ".claude", "settings.json");
    const file = ruleFile({ kind, rules: [...portable, ...added] }, paths.length + 1);
    collector.keep({ ...file, origin, personal });
    paths.push(file.path);
  }
  return paths;
}

/** Makes a path mean in a leaf what it means here. `//` starts an absolute one. */
function portableRule(rule: string, isUsers: boolean, { workDir, home }: Locations): string {
  const { tool, specifier } = parseRule(rule);
  if (!["Read", "Edit"].includes(tool) || !specifier || !/^~?\//.test(specifier)) return rule;
  // A single slash is the project's folder, but in the user's settings it is their own.
  if (/^\/(?!\/)/.test(specifier)) return isUsers ? `${tool}(~/.claude${specifier})` : rule;
  // Here this takes in the project, which in a leaf is not below the home.
  if (specifier.startsWith("~/**/") && isWithin(home, workDir))
    return `${tool}(/${specifier.slice(1)})`;
  const path = absolutePattern(specifier, home);
  if (isWithin(workDir, path)) return `${tool}(/${portablePath(workDir, path) || "**"})`;
  return isWithin(home, path) ? `${tool}(~/${portablePath(home, path) || "**"})` : rule;
}

/**
 * A rule such as `Read(~/code/*-api/.env)` reaches the project through folders above it, which a leaf
 * does not have. Gives the rule that says the same of the project alone.
 */
function ruleForProject(rule: string, { workDir, home }: Locations): string | undefined {
  const { tool, specifier = "" } = parseRule(rule);
  const isOutside = /^(~\/|\/\/(?!\*\*))/.test(specifier);
  if (!["Read", "Edit"].includes(tool) || !isOutside) return undefined;
  const segmentsOf = (path: string) => path.split(/[/\\]/).filter(Boolean);
  const pattern = segmentsOf(absolutePattern(specifier, home));
  for (const folder of segmentsOf(workDir)) {
    if (pattern[0] === undefined || pattern[0] === "**") break;
    if (!matchesWildcard(pattern[0], folder)) return undefined;
    pattern.shift();
  }
  return `${tool}(./${pattern.join("/") || "**"})`;
}

function absolutePattern(specifier: string, home: string): string {
  return specifier.startsWith("~") ? join(home, specifier.slice(1)) : specifier.slice(1);
}
