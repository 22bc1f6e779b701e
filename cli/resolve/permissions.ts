import { dirname, join } from "node:path";
import { denyFile, parseRule } from "../../core/bundle/deny-rules.ts";
import type { Collector } from "./collector.ts";
import { isWithin, portablePath } from "./disk.ts";
import type { Locations } from "./locations.ts";
import type { Settings } from "./settings.ts";

/** Of the settings, only permissions.deny travels. */
export function collectDenyRules(collector: Collector, { denyRules }: Settings): void {
  // Rules alone are nothing to promote.
  if (collector.files.size === 0) return;
  const { configDir, managedDir, workDir } = collector.locations;
  let number = 0;
  for (const { origin, rules } of denyRules) {
    const isUsers = dirname(origin) === configDir;
    const owner = isWithin(managedDir, origin) ? "managed" : "project";
    const key = `permissions/${isUsers ? "user" : owner}`;
    if (rules.length === 0 || !collector.admits({ kind: "file", origin, key })) continue;
    const portable = rules.map((rule) => portableRule(rule, isUsers, collector.locations));
    const personal = isUsers || origin !== join(workDir, ".claude", "settings.json");
    collector.keep({ ...denyFile(++number, portable), origin, personal });
  }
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
  const path = specifier.startsWith("~") ? join(home, specifier.slice(1)) : specifier.slice(1);
  if (isWithin(workDir, path)) return `${tool}(/${portablePath(workDir, path) || "**"})`;
  return isWithin(home, path) ? `${tool}(~/${portablePath(home, path) || "**"})` : rule;
}
