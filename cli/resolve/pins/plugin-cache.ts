import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { digestOf, hexOf } from "../../../core/digest.ts";
import { messageOf, PromoteError } from "../../../core/error.ts";
import { type PluginPin, pluginPinSchema } from "../../../core/lockfile.ts";
import type { Omission, Snapshot } from "./snapshot.ts";

/** All that a build takes from a pinned plugin. A pin's `hash` is that of this, as JSON. */
export interface PluginIndex {
  /** Its entry in its marketplace, unless that marketplace is in the project. */
  entry?: unknown;
  files: { path: string; executable: boolean; hash: string }[];
  omitted: Omission[];
}

export interface CachedPlugin extends PluginIndex {
  pin: PluginPin;
  /** The real path of its files. */
  dir: string;
}

export function indexOf({ files, omitted }: Snapshot, entry: unknown): PluginIndex {
  const rows = files.map(({ path, executable, data }) => ({
    path,
    executable,
    hash: digestOf(data),
  }));
  return { entry, files: rows, omitted };
}

export function hashOf(index: PluginIndex): string {
  return digestOf(JSON.stringify(index));
}

/** Gives nothing unless the cache has exactly the pinned files, so that no edit of it can travel. */
export function readCached(root: string, pin: PluginPin): CachedPlugin | undefined {
  try {
    const folder = folderOf(root, pin);
    const index: PluginIndex = JSON.parse(readFileSync(join(folder, "index.json"), "utf8"));
    const dir = realpathSync.native(join(folder, "files"));
    const isIntact =
      hashOf(index) === pin.hash &&
      countFiles(dir) === index.files.length &&
      index.files.every(({ path, hash }) => digestOf(readFileSync(join(dir, path))) === hash);
    return isIntact ? { ...index, pin, dir } : undefined;
  } catch {
    return undefined;
  }
}

/** The folder appears whole or not at all, also when two builds write it at once. */
export function writeCached(root: string, pin: PluginPin, index: PluginIndex, { files }: Snapshot) {
  let stage: string | undefined;
  let problem = "it does not keep what is written to it";
  try {
    mkdirSync(root, { recursive: true, mode: 0o700 });
    // CI often keeps its cache inside the checkout, where these files would count as the project's.
    writeFileSync(join(root, ".gitignore"), "*\n");
    stage = mkdtempSync(join(root, "stage-"));
    mkdirSync(join(stage, "files"));
    for (const { path, data } of files) {
      const target = join(stage, "files", path);
      mkdirSync(dirname(target), { recursive: true });
      writeFileSync(target, data, { flag: "wx" });
    }
    writeFileSync(join(stage, "index.json"), JSON.stringify(index));
    install(stage, root, pin);
  } catch (error) {
    problem = messageOf(error);
  } finally {
    if (stage) rmSync(stage, { recursive: true, force: true });
  }
  const cached = readCached(root, pin);
  if (cached) return cached;
  throw new PromoteError("unwritable_file", `Cannot write to ${root}: ${problem}`, {
    hint: "Set XDG_CACHE_HOME to a folder that you may write to.",
  });
}

function install(stage: string, root: string, pin: PluginPin): void {
  const folder = folderOf(root, pin);
  try {
    renameSync(stage, folder);
  } catch {
    // Another build was quicker, and may be reading it. Only a damaged copy is replaced.
    if (readCached(root, pin)) return;
    rmSync(folder, { recursive: true, force: true });
    renameSync(stage, folder);
  }
}

/** Named by the whole pin, so that a wrong commit beside a right hash fails here as it does in CI. */
function folderOf(root: string, pin: PluginPin): string {
  return join(root, hexOf(digestOf(JSON.stringify(pluginPinSchema.parse(pin)))).slice(0, 32));
}

/** Anything but plain files and folders makes the count wrong. */
function countFiles(dir: string): number {
  return readdirSync(dir, { withFileTypes: true }).reduce((sum, entry) => {
    if (entry.isDirectory()) return sum + countFiles(join(dir, entry.name));
    return sum + (entry.isFile() ? 1 : Number.NaN);
  }, 0);
}
