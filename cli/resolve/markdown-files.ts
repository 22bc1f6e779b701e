import { join } from "node:path";
import { entriesOf, realPathOf, statOf } from "./disk.ts";

/**
 * The .md files at or under a path, through links, each folder once. Broken links are among them,
 * so that whoever reads them reports them.
 */
export function markdownFiles(path: string, seen = new Set<string>()): string[] {
  if (statOf(path)?.isFile()) return path.endsWith(".md") ? [path] : [];
  const real = realPathOf(path);
  if (seen.has(real)) return [];
  seen.add(real);
  return entriesOf(path).flatMap((entry) => {
    const child = join(path, entry.name);
    if (entry.name === "node_modules" || entry.name === ".git") return [];
    return entry.isSymbolicLink() && !statOf(child) ? [child] : markdownFiles(child, seen);
  });
}
