import { readdirSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { MiB } from "../../core/bundle/limits.ts";
import { digestOf, hexOf } from "../../core/digest.ts";
import { readBuildId } from "../build-id.ts";
import { cacheDir, readCacheFile, writeCacheFile } from "../cache-file.ts";
import type { Locations } from "../resolve/locations.ts";

/** A bundle at its limit of 50,000 files needs about 20 MiB. */
const MAX_FILE_BYTES = 32 * MiB;
const MAX_PROJECTS = 16;

/** What a build has worked out, by key. */
export interface ResultCache {
  /** From the build before. */
  inherited: Map<string, unknown>;
  /** What this build has asked for. Only this passes on, so the cache is no larger than one build. */
  used: Map<string, unknown>;
  save(): void;
}

let current: ResultCache | undefined;

/**
 * Calls `compute`, unless this build or the one before has. The key must hold all that the result
 * depends on, besides the CLI's code and the path of the home. JSON must hold the result exactly.
 */
export function remembered<Value>(
  key: string,
  compute: () => Value,
  mayKeep: (value: Value) => boolean = () => true,
): Value {
  const known = (current?.inherited.get(key) ?? current?.used.get(key)) as Value | undefined;
  const value = known ?? compute();
  if (current && (known !== undefined || mayKeep(value))) current.used.set(key, value);
  return value;
}

/** Starts a build with the results that the project's last build saved. */
export function openResultCache(
  { home, projectRoot }: Pick<Locations, "home" | "projectRoot">,
  env: NodeJS.ProcessEnv,
): ResultCache {
  const buildId = readBuildId();
  if (!buildId) return continueFrom(new Map());
  const path = join(cacheDir({ home }, env), "results", hexOf(digestOf(projectRoot)));
  const version = `${buildId} ${home}`;
  const stored = readCacheFile(path, version);
  const cache = continueFrom(new Map(stored && JSON.parse(stored.toString())));
  cache.save = () => {
    const { inherited, used } = cache;
    const isSame = used.size === inherited.size && [...used.keys()].every((k) => inherited.has(k));
    if (isSame) return;
    const json = Buffer.from(JSON.stringify([...used]));
    if (json.length > MAX_FILE_BYTES) return;
    writeCacheFile(path, version, json);
    if (!stored) removeOldest(dirname(path));
  };
  return cache;
}

/** Starts a build with the results of an earlier one in this process. It saves nothing. */
export function continueFrom(inherited: Map<string, unknown>): ResultCache {
  current = { inherited, used: new Map(), save() {} };
  return current;
}

function removeOldest(folder: string): void {
  try {
    const newestFirst = readdirSync(folder)
      .map((name) => ({ name, time: statSync(join(folder, name)).mtimeMs }))
      .sort((a, b) => b.time - a.time);
    for (const { name } of newestFirst.slice(MAX_PROJECTS)) rmSync(join(folder, name));
  } catch {
    // The folder cannot be written, or another build is at the same work.
  }
}
