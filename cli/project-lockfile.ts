import { PromoteError } from "../core/error.ts";
import type { Lockfile } from "../core/lockfile.ts";
import { readLockfile } from "./lockfile-io.ts";
import { locate } from "./resolve/locations.ts";

export function requireLockfile(path: string, hint: string): Lockfile {
  const lockfile = readLockfile(path);
  if (!lockfile) throw new PromoteError("usage", `There is no lockfile at ${path}.`, { hint });
  return lockfile;
}

/** The lockfile of the project in the current folder, for a command that was given no bundle. */
export function projectLockfile(): Lockfile {
  return requireLockfile(locate().lockfile, "Name the bundle. `promote status` lists them.");
}

/** The name that was given, or else that of the project in the current folder. */
export function bundleName(given: string | undefined): string {
  return given ?? projectLockfile().options.name;
}
