import { dirname, join, resolve } from "node:path";
import ignore from "ignore";
import type { Contents } from "../../core/bundle/manifest.ts";
import { type Fields, pathsField } from "../../core/claude/frontmatter.ts";
import { globsUnder } from "../../core/claude/globs.ts";
import { findImports } from "../../core/claude/imports.ts";
import { cachedForEach } from "../preflight/cached-for-each.ts";
import { Document } from "../preflight/document.ts";
import type { Candidate, Collector } from "./collector.ts";
import { ancestorsOf, isWithin, portablePath, realPathOf, statOf } from "./disk.ts";
import { cachedFrontmatter, frontmatterOf } from "./frontmatter.ts";
import { instructionSources, type Source } from "./instruction-sources.ts";
import { travellingFields } from "./parts.ts";
import { labelOf } from "./scopes.ts";
import type { Settings } from "./settings.ts";

const MAX_HOPS = 4;

interface Loaded extends Source {
  text: string;
  entry: Contents["context"][number];
}

/** The CLAUDE.md chain with its rules and imports, in the order in which Claude Code loads it. */
export function collectInstructions(
  collector: Collector,
  settings: Settings,
  subfolders: string[],
): Contents["context"] {
  const { home, workDir } = collector.locations;
  const loaded = new Map<string, Loaded>();
  /** For each real path, the folders that have asked for it. */
  const seen = new Map<string, Set<string>>();
  const excluded = ignore({ allowRelativePaths: true, ignorecase: false }).add(settings.excludes);

  const read = (source: Source, real: string) => {
    const path = pathOf(source.origin, source.isUsers, collector);
    const candidate = candidateFor(source.origin, path);
    if (!settings.externalImportsApproved && isExternal(source, real, workDir)) {
      return collector.drop(candidate, "external_import", "lies outside the project");
    }
    seen.set(real, (seen.get(real) ?? new Set<string>()).add(source.subfolder ?? workDir));
    return excluded.ignores(portablePath("/", source.origin))
      ? collector.drop(candidate, "not_loaded")
      : collector.read(candidate, `context/${path}`);
  };
  const load = (source: Source): void => {
    const { origin, isUsers, isRule, isFallback, subfolder, hops = 0 } = source;
    const real = realPathOf(origin);
    const isSeen = ancestorsOf(subfolder ?? workDir).some((dir) => seen.get(real)?.has(dir));
    const file = isSeen ? undefined : read(source, real);
    if (!file) return;
    const { fields, bodyOffset } = isRule
      ? frontmatterOf(file, collector)
      : cachedFrontmatter(file);
    const body = file.data.toString("utf8", bodyOffset);
    if (!body.trim() || !collector.keep(file)) return;
    const paths = conditionOf(source, file.path, fields, collector);
    const entry = { path: file.path, bodyOffset, paths };
    remember(loaded, { ...source, text: body.trim(), entry });
    if (hops === MAX_HOPS) return;
    for (const target of importedFiles(body, real, home))
      load({ origin: target, isUsers, isFallback, subfolder, hops: hops + 1 });
  };
  for (const source of instructionSources(collector, subfolders)) load(source);
  return withoutRepeats([...loaded.values()], collector);
}

/** Several subfolders may import one file, which then loads after a read in any of them. */
function remember(loaded: Map<string, Loaded>, file: Loaded): void {
  const { path, paths = [] } = file.entry;
  const earlier = loaded.get(path);
  if (earlier) earlier.entry.paths?.push(...paths);
  else loaded.set(path, file);
}

/** The globs of the files after whose reading an instruction file loads. None if it always does. */
function conditionOf(source: Source, path: string, fields: Fields, collector: Collector) {
  const { origin, isRule, subfolder } = source;
  const owner = candidateFor(origin, path.slice("context/".length));
  const own = isRule
    ? pathsField(travellingFields("rule", owner, { origin, fields }, collector))
    : undefined;
  return subfolder ? globsUnder(portablePath(collector.locations.repository, subfolder), own) : own;
}

/** Claude Code skips an AGENTS.md that says exactly what one of the project's rules does. */
function withoutRepeats(loaded: Loaded[], collector: Collector): Contents["context"] {
  const rules = loaded.filter(
    ({ isUsers, isFallback, entry }) => !isUsers && !isFallback && !entry.paths,
  );
  const texts = new Set(rules.map(({ text }) => text));
  return loaded.flatMap(({ origin, isFallback, text, entry }) => {
    if (!isFallback || !texts.has(text)) return [entry];
    collector.files.delete(entry.path);
    collector.drop(candidateFor(origin, entry.path.slice("context/".length)), "shadowed");
    return [];
  });
}

/** A project's CLAUDE.md may be a link to anywhere. Its imports and its rules may not leave it. */
function isExternal({ origin, isUsers, isRule, hops }: Source, real: string, workDir: string) {
  return !isUsers && !isWithin(workDir, real) && Boolean(hops || (isRule && real !== origin));
}

const importsIn = cachedForEach("imports", ({ file }) =>
  findImports(file.data.toString(), file.origin),
);

function importedFiles(body: string, importer: string, home: string): string[] {
  if (!body.includes("@")) return [];
  const document = new Document({ path: "body", origin: importer, data: Buffer.from(body) });
  const locate = (path: string) =>
    resolve(
      dirname(importer),
      path.replace(/^~(?=\/)/, () => home),
    );
  return importsIn(document).flatMap(
    (spellings) => spellings.map(locate).find((path) => statOf(path)?.isFile()) ?? [],
  );
}

/** A place under context/ that says nothing about where this machine keeps things. */
function pathOf(origin: string, isUsers: boolean, { locations }: Collector): string {
  const { configDir, repository, home } = locations;
  const isAbove = isWithin(dirname(origin).replace(/[\\/]\.claude([\\/].*)?$/, ""), repository);
  if (isUsers && isWithin(configDir, origin)) return `user/${portablePath(configDir, origin)}`;
  if (isWithin(repository, origin) || (isAbove && !isUsers)) return labelOf(repository, origin);
  if (isWithin(home, origin)) return `home/${portablePath(home, origin)}`;
  return `external/${portablePath(join(origin, "../.."), origin)}`;
}

function candidateFor(origin: string, path: string): Candidate {
  const key = path.slice(path.indexOf("/") + 1).replace(/^\.claude\//, "");
  return { kind: "instructions", origin, key, name: path };
}
