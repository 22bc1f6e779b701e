import { dirname, join, parse } from "node:path";
import { type ClaudeFolder, holdsMaterial, isState } from "./claude-paths.ts";
import type { SourceFile } from "./collector.ts";
import { ancestorsOf, entriesOf, isWithin, portablePath, realPathOf, statOf } from "./disk.ts";

const SCRIPT = /\.(sh|bash|zsh|py|[cm]?[jt]s|rb|pl)$/;
/** An interpreter reads these without the script's naming them. */
const IMPLICIT = ["__init__.py", "package.json"];

export function isScriptName(path: string): boolean {
  return SCRIPT.test(path);
}

/** A folder's entries by the words that name them, so that no file has to go through them all. */
interface Listing {
  byName: Map<string, string>;
  scriptsByStem: Map<string, string[]>;
}

/** Finds what files under a `.claude` may need from around them. It lists each folder once. */
export class Neighbours {
  readonly #listings = new Map<string, Listing>();

  /**
   * Files reach each other in too many ways to parse, so a neighbour counts if the file holds its
   * name. A script may leave out the extension, as an import does, and gets the whole of a folder
   * such as `lib`. What it is called with, `given`, counts as its text.
   */
  of({ data, origin, executable }: SourceFile, root: ClaudeFolder, given?: string): string[] {
    const text = `${data} ${given ?? ""}`.normalize();
    const isScript = executable || SCRIPT.test(origin);
    const words = [...wordsIn(text, isScript)];
    const entered = new Set<string>();
    const within = (dir: string): string[] => {
      if (entered.has(realPathOf(dir))) return [];
      entered.add(realPathOf(dir));
      const { byName, scriptsByStem } = this.#listingOf(dir);
      const named = new Set([
        ...words.flatMap((word) => byName.get(word) ?? []),
        ...(isScript ? words.flatMap((word) => scriptsByStem.get(word) ?? []) : []),
      ]);
      return [...named].sort().flatMap((name) => {
        const path = join(dir, name);
        const rest = portablePath(root.dir, path);
        const isCode = holdsMaterial(rest) || (given !== undefined && /^hooks\//.test(rest));
        const isWhole = isScript && isCode && !isWithin(path, origin);
        if (isWhole || !statOf(path)?.isDirectory()) return path;
        return isState(root.scope, rest) ? [] : within(path);
      });
    };
    const levels = Math.max(
      levelsUp(text, isScript),
      given === undefined ? 0 : nestedDirnames(text),
    );
    return ancestorsOf(dirname(origin))
      .slice(0, 1 + levels)
      .filter((dir) => isWithin(root.dir, dir))
      .flatMap(within);
  }

  #listingOf(dir: string): Listing {
    const listing = this.#listings.get(dir) ?? list(dir);
    this.#listings.set(dir, listing);
    return listing;
  }
}

function list(dir: string): Listing {
  const listing: Listing = { byName: new Map(), scriptsByStem: new Map() };
  for (const { name } of entriesOf(dir)) {
    listing.byName.set(name.normalize(), name);
    if (!SCRIPT.test(name)) continue;
    const stem = parse(name.normalize()).name;
    listing.scriptsByStem.set(stem, [...(listing.scriptsByStem.get(stem) ?? []), name]);
  }
  return listing;
}

function wordsIn(text: string, isScript: boolean): Set<string> {
  const names = [...new Set(text.match(/[\p{L}\p{N}_.@+-]{1,255}/gu))];
  return new Set([
    ...names,
    ...names.map((name) => name.replace(/\.{1,3}$/, "")),
    ...(isScript ? [...names.flatMap((name) => name.split(".")), ...IMPLICIT] : []),
  ]);
}

/** How many folders above its own a file looks in. */
function levelsUp(text: string, isScript: boolean): number {
  const spelled = ["../", "../../", "../../../"].filter((up) => text.includes(up)).length;
  const computed = isScript && /\.parents?\b|["'/]\.\.|from \.\./.test(text);
  return Math.max(spelled, Number(computed));
}

/** One for `dirname(dirname(__file__))` or `$(dirname "$HOOKS_DIR")`, the folder above a script's own. */
function nestedDirnames(text: string): number {
  return Number(/dirname[\s"'$(]{1,6}(?:(?:os\.)?path\.)?(?:dirname|\{?\w{0,40}dir\b)/i.test(text));
}
