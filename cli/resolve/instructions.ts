import { lstatSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import ignore from "ignore";
import type { Contents } from "../../core/bundle/manifest.ts";
import { pathsField, readFrontmatter } from "../../core/claude/frontmatter.ts";
import { findImports } from "../../core/claude/imports.ts";
import type { Candidate, Collector } from "./collector.ts";
import { ancestorsOf, isWithin, portablePath, readText, realPathOf, statOf } from "./disk.ts";
import { frontmatterOf } from "./frontmatter.ts";
import { markdownFiles } from "./markdown-files.ts";
import { labelOf } from "./scopes.ts";
import type { Settings } from "./settings.ts";

const MAX_HOPS = 4;
const CLAUDE_FILES = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const AGENTS_FILES = ["AGENTS.md", ".claude/AGENTS.md"];

interface Source {
  origin: string;
  /** The user's files may import from anywhere. */
  isUsers: boolean;
  isRule?: boolean;
  /** Set for AGENTS.md and its imports. */
  isFallback?: boolean;
  hops?: number;
}

interface Loaded extends Source {
  text: string;
  entry: Contents["context"][number];
}

/** The CLAUDE.md chain with its rules and imports, in the order in which Claude Code loads it. */
export function collectInstructions(collector: Collector, settings: Settings): Contents["context"] {
  const { home, workDir } = collector.locations;
  const loaded: Loaded[] = [];
  const seen = new Set<string>();
  const excluded = ignore({ allowRelativePaths: true, ignorecase: false }).add(settings.excludes);

  const read = (source: Source, real: string) => {
    const path = pathOf(source.origin, source.isUsers, collector);
    const candidate = candidateFor(source.origin, path);
    if (!settings.externalImportsApproved && isExternal(source, real, workDir)) {
      return collector.drop(candidate, "external_import", "lies outside the project");
    }
    seen.add(real);
    return excluded.ignores(portablePath("/", source.origin))
      ? collector.drop(candidate, "not_loaded")
      : collector.read(candidate, `context/${path}`);
  };
  const load = (source: Source): void => {
    const { origin, isUsers, isRule, isFallback, hops = 0 } = source;
    const real = realPathOf(origin);
    const file = seen.has(real) ? undefined : read(source, real);
    if (!file) return;
    const { fields, bodyOffset } = isRule
      ? frontmatterOf(file, collector)
      : readFrontmatter(file.data);
    const body = file.data.toString("utf8", bodyOffset);
    if (!body.trim() || !collector.keep(file)) return;
    const entry = { path: file.path, bodyOffset, paths: isRule ? pathsField(fields) : undefined };
    loaded.push({ ...source, text: body.trim(), entry });
    if (hops === MAX_HOPS) return;
    for (const target of importedFiles(body, real, home))
      load({ origin: target, isUsers, isFallback, hops: hops + 1 });
  };
  for (const source of sourcesOf(collector)) load(source);
  return withoutRepeats(loaded, collector);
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

function importedFiles(body: string, importer: string, home: string): string[] {
  const locate = (path: string) =>
    resolve(
      dirname(importer),
      path.replace(/^~(?=\/)/, () => home),
    );
  return findImports(body).flatMap(
    (spellings) => spellings.map(locate).find((path) => statOf(path)?.isFile()) ?? [],
  );
}

function sourcesOf({ locations, repositoryOnly }: Collector): Source[] {
  const { configDir, workDir, repository } = locations;
  const files = (dir: string, names: string[], isUsers = false) =>
    names
      .map((name) => ({ origin: join(dir, name), isUsers }))
      .filter(({ origin }) => isPresent(origin));
  const rules = (dir: string, isUsers = false) =>
    markdownFiles(join(dir, "rules")).map((origin) => ({ origin, isUsers, isRule: true }));
  const dirs = ancestorsOf(workDir)
    .filter((dir) => !repositoryOnly || isWithin(repository, dir))
    .reverse();
  const isUserScope = (dir: string) => realPathOf(join(dir, ".claude")) === configDir;
  const own = (dir: string, names: string[]) =>
    files(
      dir,
      names.filter((name) => !(name.startsWith(".claude") && isUserScope(dir))),
    ).filter(({ origin }) => !repositoryOnly || basename(origin) !== "CLAUDE.local.md");
  const hasClaudeFile = dirs
    .flatMap((dir) => own(dir, CLAUDE_FILES))
    .some(({ origin }) => statOf(origin)?.isFile() && readText(origin).trim());
  return [
    ...(repositoryOnly
      ? []
      : [...files(configDir, ["CLAUDE.md"], true), ...rules(configDir, true)]),
    ...dirs.flatMap((dir) => [
      ...own(dir, CLAUDE_FILES.slice(0, 2)),
      ...(isUserScope(dir) ? [] : rules(join(dir, ".claude"))),
      ...own(dir, CLAUDE_FILES.slice(2)),
      ...(hasClaudeFile
        ? []
        : own(dir, AGENTS_FILES).map((file) => ({ ...file, isFallback: true }))),
    ]),
  ];
}

/** A broken link is present, so that it is reported. */
function isPresent(path: string): boolean {
  const isLink = () => lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
  return Boolean(statOf(dirname(path))?.isDirectory() && (statOf(path)?.isFile() || isLink()));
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
