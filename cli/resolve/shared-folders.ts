import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { factsOf } from "../preflight/examine.ts";
import type { Collector, SourceFile } from "./collector.ts";
import { ancestorsOf, isWithin, portablePath, realPathOf } from "./disk.ts";
import { keyOf, type Scope } from "./scopes.ts";
import { isSkillFolder, sourceTreeOf } from "./skills.ts";

/**
 * Adds what a scope's files name outside their own folders: a shared folder beside the skills, or
 * something under a plugin's root. A named file brings its whole folder, since scripts import their
 * neighbours.
 */
export function collectSharedFolders(
  scope: Scope,
  files: SourceFile[],
  skillDirs: Set<string>,
  collector: Collector,
): void {
  const visited = new Set<string>();
  const queue = [...files];
  for (const file of queue) {
    for (const origin of namedBy(file, scope, skillDirs, collector.locations.home)) {
      if (visited.has(origin)) continue;
      visited.add(origin);
      if (isSkillFolder(origin) && !isWrapped(origin, scope, collector)) continue;
      const key = keyOf(scope, origin);
      const roots = sourceTreeOf(origin, scope, collector);
      const inside = scope.plugin ? [realPathOf(scope.dir)] : roots;
      queue.push(
        ...collector.tracking(() => collector.addTree({ kind: "file", origin, key }, key, inside)),
      );
    }
  }
}

/**
 * A skill travels, or stays behind, on its own account. But a plugin's command often shadows the
 * skill of its name, and then reads that skill's files.
 */
function isWrapped(skillDir: string, { plugin }: Scope, { dropped }: Collector): boolean {
  return (
    Boolean(plugin) && dropped.some((row) => row.origin === skillDir && row.reason === "shadowed")
  );
}

function namedBy(file: SourceFile, scope: Scope, skillDirs: Set<string>, home: string): string[] {
  const { origin } = file;
  const { outwardPaths = [] } = factsOf(file, home);
  const mentions = outwardPaths.filter((written) => scope.plugin || written.startsWith("."));
  if (mentions.length === 0) return [];
  const skillDir = ancestorsOf(origin).find((dir) => skillDirs.has(dir));
  return mentions.flatMap((written) => {
    const isRelative = written.startsWith(".");
    const bases = isRelative ? [dirname(origin), skillDir ?? dirname(origin)] : [scope.dir];
    const path = isRelative ? written : `.${written.slice(written.indexOf("/"))}`;
    // Dots at the end are a full stop or an ellipsis.
    const readings = [path, path.replace(/\.+$/, "")];
    const target = bases
      .flatMap((base) => readings.map((reading) => resolve(base, reading)))
      .find(existsSync);
    return (target && unitOf(target, scope)) ?? [];
  });
}

/** The entry of skills/, or of a plugin's root, that holds a path. */
function unitOf(target: string, { dir, plugin }: Scope): string | undefined {
  const skills = join(dir, "skills");
  const parent = isWithin(skills, target) ? skills : plugin && dir;
  if (!parent || parent === target || !isWithin(parent, target)) return undefined;
  const [entry = ""] = portablePath(parent, target).split("/");
  return join(parent, entry);
}
