import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { messageOf, PromoteError } from "../core/error.ts";
import {
  formatLockfile,
  LOCKFILE_VERSION,
  type Lockfile,
  lockfileSchema,
} from "../core/lockfile.ts";

export function readLockfile(path: string): Lockfile | undefined {
  if (!existsSync(path)) return undefined;
  const refuse = (problem: string) => new PromoteError("invalid_lockfile", `${path} ${problem}`);
  let json: { lockfileVersion?: number } | null;
  try {
    json = JSON.parse(new TextDecoder().decode(readFileSync(path)));
  } catch (error) {
    throw refuse(`cannot be read as JSON (a merge conflict?): ${messageOf(error)}`);
  }
  if ((json?.lockfileVersion ?? 0) > LOCKFILE_VERSION)
    throw refuse("was written by a newer promote.");
  const { data, error } = lockfileSchema.safeParse(json);
  if (!data)
    throw refuse(
      `has a bad field "${error.issues[0]?.path.join(".")}": ${error.issues[0]?.message}`,
    );
  return data;
}

export function writeLockfile(path: string, lockfile: Lockfile, previous: Lockfile | undefined) {
  const text = formatLockfile(lockfile);
  if (previous && formatLockfile(previous) === text) return "unchanged";
  writeAtomically(path, text);
  return previous ? "updated" : "created";
}

export function writeAtomically(path: string, data: string | Buffer): void {
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileAtomic.sync(path, data, { fsync: false });
  } catch (error) {
    throw new PromoteError("unwritable_file", `Cannot write ${path}: ${messageOf(error)}`);
  }
}
