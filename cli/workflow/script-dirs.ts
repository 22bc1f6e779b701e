import { join } from "node:path";
import { locate } from "../resolve/locations.ts";

/** Where scripts are found by name. As in Claude Code, the project's come before the user's. */
export function scriptDirs(): string[] {
  const { projectDirs, configDir } = locate();
  const dirs = [...projectDirs.map((dir) => join(dir, ".claude")), configDir];
  return dirs.map((dir) => join(dir, "workflows"));
}
