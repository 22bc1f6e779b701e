import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { git } from "../git.ts";

/** Keeps a file out of commits through .git/info/exclude, or takes that entry back. */
export async function setExcluded(root: string, path: string, wanted: boolean): Promise<void> {
  const file = resolve(root, (await git(root, ["rev-parse", "--git-path", "info/exclude"])).trim());
  const entry = `\n# promote coord init\n/${path}\n`;
  const before = existsSync(file) ? readFileSync(file, "latin1") : "";
  const after = before.replace(entry, "") + (wanted ? entry : "");
  if (after === before) return;
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, after, "latin1");
}
