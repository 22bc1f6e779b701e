import { dirname, join } from "node:path";
import type { Contents } from "../../core/bundle/manifest.ts";
import { ruleFile } from "../../core/bundle/rule-files.ts";
import { globsUnder } from "../../core/claude/globs.ts";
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
  for (const list of lists) {
    const { origin } = list;
    const rules = travellingRules(kind, list, collector);
    if (rules.length === 0) continue;
    const personal =
      dirname(origin) === locations.configDir ||
      origin !== join(locations.workDir, ".claude", "settings.json");
    const file = ruleFile({ kind, rules }, paths.length + 1);
    collector.keep({ ...file, origin, personal });
    paths.push(file.path);
  }
  return paths;
}

/** One file's rules, spelled so that they mean in a leaf what they mean here. None if they are denied. */
export function travellingRules(
  kind: RuleList["kind"],
  { origin, rules }: Settings["denyRules"][number],
  collector: Collector,
): string[] {
  const { locations } = collector;
  const isUsers = dirname(origin) === locations.configDir;
  const owner = isWithin(locations.managedDir, origin) ? "managed" : "project";
  const key = `permissions/${isUsers ? "user" : owner}${kind === "ask" ? "/ask" : ""}`;
  if (rules.length === 0 || !collector.admits({ kind: "file", origin, key, part: "" })) return [];
  const portable = rules.map((rule) => portableRule(rule, isUsers, locations));
  return withCheckoutRules(portable, locations);
}

/** Adds the rules that say the same of a leaf's checkout, whose working directory is its root. */
function withCheckoutRules(rules: string[], { workDir, repository, home }: Locations): string[] {
  const reaching = (root: string) =>
    [...new Set(rules.flatMap((rule) => ruleWithin(root, rule, home) ?? []))].filter(
      (rule) => !rules.includes(rule),
    );
  const forProject = [...rules, ...reaching(workDir)];
  if (workDir === repository || !isWithin(repository, workDir)) return forProject;
  const folder = portablePath(repository, workDir);
  // Each stays beside its original, since an exception holds for the rules before it.
  const twinned = forProject.flatMap((rule) => [rule, ...(ruleFromRoot(rule, folder) ?? [])]);
  return [...twinned, ...reaching(repository)];
}

/** For a project in `folder` of its repository, respells a rule that is tied to the project's top. */
function ruleFromRoot(rule: string, folder: string): [string] | undefined {
  const { tool, specifier = "" } = parseRule(rule);
  if (!["Read", "Edit"].includes(tool) || /^(~\/|\/\/)/.test(specifier)) return undefined;
  const [, negation, slash, pattern = ""] = /^(!?)(?:(\/)|\.\/)?(.*)/s.exec(specifier) ?? [];
  const isAnyDepth = pattern.startsWith("**/") || !/\/./.test(pattern.replace(/\/\*\*$/, ""));
  if (!slash && isAnyDepth) return undefined;
  return [`${tool}(${negation}${slash ?? ""}${globsUnder(folder, [`/${pattern}`])})`];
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
 * does not have. Gives the rule that says the same of `root` alone.
 */
function ruleWithin(root: string, rule: string, home: string): string | undefined {
  const { tool, specifier = "" } = parseRule(rule);
  const isOutside = /^(~\/|\/\/(?!\*\*))/.test(specifier);
  if (!["Read", "Edit"].includes(tool) || !isOutside) return undefined;
  const segmentsOf = (path: string) => path.split(/[/\\]/).filter(Boolean);
  const pattern = segmentsOf(absolutePattern(specifier, home));
  for (const folder of segmentsOf(root)) {
    if (pattern[0] === undefined || pattern[0] === "**") break;
    if (!matchesWildcard(pattern[0], folder)) return undefined;
    pattern.shift();
  }
  return `${tool}(./${pattern.join("/") || "**"})`;
}

function absolutePattern(specifier: string, home: string): string {
  return specifier.startsWith("~") ? join(home, specifier.slice(1)) : specifier.slice(1);
}
