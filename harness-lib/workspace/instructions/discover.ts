import { posix } from "node:path";
import { comparePaths } from "../../../core/bundle/paths.ts";
import { pathsField, readFrontmatter } from "../../../core/claude/frontmatter.ts";
import { globsUnder } from "../../../core/claude/globs.ts";
import { findImports } from "../../../core/claude/imports.ts";
import { onceForEach } from "../../../core/once-for-each.ts";

const MAX_HOPS = 4;
const USER_FILE = /^home\/\.claude\/(?:CLAUDE\.md|(rules\/.+\.md))$/;
const PROJECT_FILE =
  /^project\/(?:(.+?)\/)??(CLAUDE\.local\.md|(?:\.claude\/)?(?:CLAUDE|AGENTS)\.md|\.claude\/rules\/.+\.md)$/;

/** Files by their place: `project/REST` in the project, or `home/REST` in the home. */
export type Tree = Map<string, Buffer>;

export interface Discovery {
  /** What loads, in order. With globs, it does so only after a matching read. */
  loaded: Map<string, { paths?: string[] }>;
  /** What is imported, and is not in the tree. */
  wanted: { place: string; importer: string }[];
}

/** A file that Claude Code finds by itself. `folder` is empty at the project's top. */
interface Source {
  place: string;
  folder: string;
  kind: "claude" | "rule" | "agents";
}

/** Which files of a tree Claude Code loads as instructions, by their names or through imports. */
export function discover(tree: Tree): Discovery {
  const { loaded, wanted }: Discovery = { loaded: new Map(), wanted: [] };
  const visited = new Set<string>();
  const load = (place: string, folder: string, paths: string[] | undefined, hops: number) => {
    const data = tree.get(place);
    if (!data || visited.has(`${folder}\0${place}`) || isBlank(data)) return;
    visited.add(`${folder}\0${place}`);
    // Several folders may import one file, which then loads after a read in any of them.
    const earlier = loaded.get(place) ?? { paths: [] };
    loaded.set(place, { paths: earlier.paths && paths && [...earlier.paths, ...paths] });
    if (hops === MAX_HOPS) return;
    for (const spellings of importsIn(data)) {
      const places = spellings.flatMap((path) => placeOfImport(path, place) ?? []);
      const found = places.find((each) => tree.has(each));
      if (found) load(found, folder, conditionOf(folder), hops + 1);
      else wanted.push(...places.map((each) => ({ place: each, importer: place })));
    }
  };
  for (const { place, folder, kind } of sourcesIn(tree)) {
    const data = tree.get(place);
    const own = data && kind === "rule" ? pathsField(readFrontmatter(data).fields) : undefined;
    load(place, folder, conditionOf(folder, own), 0);
  }
  return { loaded, wanted };
}

/** An AGENTS.md counts only where neither its folder nor the project's top has a CLAUDE.md. */
function sourcesIn(tree: Tree): Source[] {
  const sources = [...tree.keys()]
    .sort(comparePaths)
    .flatMap((place) => sourceAt(place) ?? [])
    .sort((a, b) => comparePaths(a.folder, b.folder) || rankOf(a) - rankOf(b));
  const withClaudeFile = new Set(
    sources
      .filter(({ place, kind }) => kind === "claude" && place.startsWith("project/"))
      .filter(({ place }) => !isBlank(tree.get(place)))
      .map(({ folder }) => folder),
  );
  return sources.filter(
    ({ kind, folder }) =>
      kind !== "agents" || !(withClaudeFile.has("") || withClaudeFile.has(folder)),
  );
}

/** Within a folder: the user's files, CLAUDE.md, the rules, and then the rest. */
function rankOf({ place, kind }: Source): number {
  if (place.startsWith("home/")) return 0;
  if (kind === "rule") return 2;
  return place.endsWith("/CLAUDE.md") ? 1 : 3;
}

function sourceAt(place: string): Source | undefined {
  const users = USER_FILE.exec(place);
  if (users) return { place, folder: "", kind: users[1] ? "rule" : "claude" };
  const [, folder = "", name] = PROJECT_FILE.exec(place) ?? [];
  if (!name || /(^|\/)(\.claude|node_modules)(\/|$)/.test(folder)) return undefined;
  if (name.startsWith(".claude/rules/")) return { place, folder, kind: "rule" };
  return { place, folder, kind: name.endsWith("AGENTS.md") ? "agents" : "claude" };
}

function conditionOf(folder: string, own?: string[]): string[] | undefined {
  return folder ? globsUnder(folder, own) : own;
}

/** An absolute path is the laptop's, and so is one that leaves the project or the home. */
function placeOfImport(path: string, importer: string): string | undefined {
  if (path.startsWith("/")) return undefined;
  const from = path.startsWith("~/") ? "home" : posix.dirname(importer);
  const [root, ...folders] = from.split("/");
  const rest = posix.join(...folders, path.replace(/^~\//, ""));
  return /^\.\.?(\/|$)/.test(rest) ? undefined : `${root}/${rest}`;
}

const bodyOf = (data: Buffer) => data.toString("utf8", readFrontmatter(data).bodyOffset);
const importsIn = onceForEach((data: Buffer) => findImports(bodyOf(data), "An instruction file"));

function isBlank(data: Buffer | undefined): boolean {
  return Boolean(data && !bodyOf(data).trim());
}
