import { join } from "node:path";
import type { Collector } from "./collector.ts";
import { entriesOf, portablePath, statOf } from "./disk.ts";

const CONTENT = [
  "CLAUDE.md",
  "managed-mcp.json",
  ".claude/rules",
  ".claude/skills",
  ".claude/commands",
  ".claude/agents",
];

/** Lists what an organization installed, and gives its settings files, of which the last wins. */
export function dropManaged(collector: Collector): string[] {
  if (collector.repositoryOnly) return [];
  const { managedDir, configDir } = collector.locations;
  const drop = (dir: string, names: string[]) => {
    const present = names.map((name) => join(dir, name)).filter((path) => statOf(path));
    for (const origin of present) {
      const key = `managed/${portablePath(dir, origin)}`;
      collector.drop({ kind: "file", origin, key }, "managed_policy");
    }
    return present;
  };
  // Claude Code's copy of what a server manages. Whether it is in force is known only to that server.
  drop(configDir, ["remote-settings.json"]);
  if (!statOf(managedDir)) return [];
  drop(managedDir, CONTENT);
  const dropIns = entriesOf(join(managedDir, "managed-settings.d"))
    .filter(({ name }) => /^[^.].*\.json$/.test(name))
    .map(({ name }) => `managed-settings.d/${name}`);
  return drop(managedDir, ["managed-settings.json", ...dropIns]);
}
