import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";

// A cache that cannot be read or written only costs time, so nothing here throws.

/** Where promote keeps what it can work out or fetch again. */
export function cacheDir(
  { home }: { home: string },
  { XDG_CACHE_HOME = "" }: NodeJS.ProcessEnv,
): string {
  return join(isAbsolute(XDG_CACHE_HOME) ? XDG_CACHE_HOME : join(home, ".cache"), "promote");
}

/** Gives nothing unless the file is whole, of this `version`, and one that only this user can write. */
export function readCacheFile(path: string, version: string): Buffer | undefined {
  // With an empty HOME the path leads into the current folder, which may be a stranger's checkout.
  if (!isAbsolute(path)) return undefined;
  try {
    const { uid, mode } = statSync(path);
    // Windows has no such modes.
    if (process.getuid && (uid !== process.getuid() || (mode & 0o077) !== 0)) return undefined;
    const bytes = readFileSync(path);
    const newline = bytes.indexOf("\n");
    const content = bytes.subarray(newline + 1);
    const isSound = bytes.toString("latin1", 0, newline) === checksumOf(version, content);
    return isSound ? content : undefined;
  } catch {
    return undefined;
  }
}

/** Only this user can read it. Processes that run at once each write a whole file, and the last stays. */
export function writeCacheFile(path: string, version: string, content: Buffer): void {
  if (!isAbsolute(path)) return;
  const staged = `${path}.${process.pid}`;
  const bytes = Buffer.concat([Buffer.from(`${checksumOf(version, content)}\n`), content]);
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    try {
      writeFileSync(staged, bytes, { flag: "wx", mode: 0o600 });
      renameSync(staged, path);
    } finally {
      rmSync(staged, { force: true });
    }
  } catch {}
}

function checksumOf(version: string, content: Buffer): string {
  return createHash("sha256").update(`${version}\0`).update(content).digest("hex");
}
