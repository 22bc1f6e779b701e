import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { MiB } from "../../core/bundle/limits.ts";
import { digestOf, hexOf } from "../../core/digest.ts";
import { readBuildId } from "../build-id.ts";
import { cacheDir, type Locations } from "../resolve/locations.ts";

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

/**
 * Starts a build with the results that the project's last build saved. A cache that cannot be read
 * or written only costs time. Builds that run at once each write a whole file, and the last stays.
 */
export function openResultCache(
  { home, projectRoot }: Pick<Locations, "home" | "projectRoot">,
  env: NodeJS.ProcessEnv,
): ResultCache {
  const buildId = readBuildId();
  if (!buildId) return continueFrom(new Map());
  const path = join(cacheDir({ home }, env), "results", hexOf(digestOf(projectRoot)));
  // This refuses a damaged file, and one that another build of the CLI wrote.
  const checksumOf = (json: string | Buffer) => digestOf(buildId, home, "\0", json);
  const stored = attempt(() => load(path, checksumOf));
  const cache = continueFrom(stored ?? new Map());
  cache.save = () => {
    const { inherited, used } = cache;
    const isSame = used.size === inherited.size && [...used.keys()].every((k) => inherited.has(k));
    if (isSame) return;
    const json = JSON.stringify([...used]);
    attempt(() => store(path, `${checksumOf(json)}\n${json}`, stored === undefined));
  };
  return cache;
}

/** Starts a build with the results of an earlier one in this process. It saves nothing. */
export function continueFrom(inherited: Map<string, unknown>): ResultCache {
  current = { inherited, used: new Map(), save() {} };
  return current;
}

function load(path: string, checksumOf: (json: Buffer) => string) {
  const { uid, mode } = statSync(path);
  // Whoever can write this file can have the secret scan skip a file. Windows has no such modes.
  if (process.getuid && (uid !== process.getuid() || (mode & 0o077) !== 0)) return undefined;
  const bytes = readFileSync(path);
  const newline = bytes.indexOf("\n");
  const json = bytes.subarray(newline + 1);
  if (bytes.toString("latin1", 0, newline) !== checksumOf(json)) return undefined;
  return new Map<string, unknown>(JSON.parse(json.toString()));
}

function store(path: string, text: string, isNew: boolean): void {
  if (Buffer.byteLength(text) > MAX_FILE_BYTES) return;
  const folder = dirname(path);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  // The library would write through a link, and give the file to the owner of the one it replaces.
  if (isNew) rmSync(path, { force: true });
  writeFileAtomic.sync(path, text, { mode: 0o600, fsync: false });
  if (!isNew) return;
  const newestFirst = readdirSync(folder)
    .map((name) => ({ name, time: statSync(join(folder, name)).mtimeMs }))
    .sort((a, b) => b.time - a.time);
  for (const { name } of newestFirst.slice(MAX_PROJECTS)) rmSync(join(folder, name));
}

function attempt<Value>(step: () => Value): Value | undefined {
  try {
    return step();
  } catch {
    return undefined;
  }
}
