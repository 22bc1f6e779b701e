import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import writeFileAtomic from "write-file-atomic";
import { MiB } from "../../core/bundle/limits.ts";
import { digestOf, hexOf } from "../../core/digest.ts";
import { onceForEach } from "../../core/once-for-each.ts";
import { cacheDir, type Locations } from "../resolve/locations.ts";
import type { Document } from "./document.ts";
import { findSecrets, type SecretHit } from "./secrets.ts";

const MAX_FILE_BYTES = 16 * MiB;
const MAX_PROJECTS = 16;

/** What is known about one document, by the name of the question. */
type Results = Record<string, unknown>;

/** The results from disk, and those of this build, which replace them. Both are by content hash. */
let open: { stored: Record<string, Results>; used: Record<string, Results> } | undefined;

/**
 * Like `onceForEach`, but the next build also has the result. It must depend on nothing but the
 * document's content and its path in the bundle. One that JSON cannot hold exactly is not stored.
 */
export function cachedForEach<Value>(name: string, compute: (document: Document) => Value) {
  return onceForEach((document: Document): Value => {
    const { results } = entryOf(document);
    if (name in results) return results[name] as Value;
    const value = compute(document);
    if (open && survivesJson(value)) results[name] = value;
    return value;
  });
}

/** The secret scan. Only a document in which it finds nothing is stored, so a stored one is clean. */
export function secretsOf(document: Document): SecretHit[] {
  return entryOf(document).secrets;
}

const entryOf = onceForEach((document: Document): { secrets: SecretHit[]; results: Results } => {
  if (!open) return { secrets: findSecrets(document), results: {} };
  const key = digestOf(document.file.path, "\0", document.file.data);
  const stored = open.stored[key];
  const entry = { secrets: stored ? [] : findSecrets(document), results: stored ?? {} };
  if (entry.secrets.length === 0) open.used[key] = entry.results;
  return entry;
});

/**
 * Takes up the results of the project's last build, and gives the function that stores this one's.
 * A cache that cannot be read or written only costs time.
 */
export function openResultCache(
  { home, projectRoot }: Pick<Locations, "home" | "projectRoot">,
  env: NodeJS.ProcessEnv,
): () => void {
  // scripts/build.ts writes this hash of the CLI's code. Run from source, the CLI has no cache.
  const buildId = attempt(() => readFileSync(join(import.meta.dirname, "build-id"), "utf8"));
  if (!buildId) return () => {};
  const path = join(cacheDir({ home }, env), "results", hexOf(digestOf(projectRoot)));
  const [checksum, json = ""] = attempt(() => readFileSync(path, "utf8").split("\n")) ?? [];
  // This refuses a damaged file, and one that another build of the CLI wrote.
  const isSound = checksum === digestOf(buildId, json);
  const cache = { stored: isSound ? JSON.parse(json) : {}, used: {} };
  open = cache;
  return () => {
    open = undefined;
    const next = JSON.stringify(cache.used);
    if (isSound && next === json) return;
    attempt(() => store(path, `${digestOf(buildId, next)}\n${next}`, checksum === undefined));
  };
}

function store(path: string, text: string, isNew: boolean): void {
  if (Buffer.byteLength(text) > MAX_FILE_BYTES) return;
  const folder = dirname(path);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFileAtomic.sync(path, text, { mode: 0o600, fsync: false });
  if (!isNew) return;
  const newestFirst = readdirSync(folder)
    .map((name) => ({ name, time: statSync(join(folder, name)).mtimeMs }))
    .sort((a, b) => b.time - a.time);
  for (const { name } of newestFirst.slice(MAX_PROJECTS)) rmSync(join(folder, name));
}

function survivesJson(value: unknown): boolean {
  return attempt(() => isDeepStrictEqual(JSON.parse(JSON.stringify(value)), value)) ?? false;
}

function attempt<Value>(step: () => Value): Value | undefined {
  try {
    return step();
  } catch {
    return undefined;
  }
}
