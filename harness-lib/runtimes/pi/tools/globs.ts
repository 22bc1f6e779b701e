import { posix } from "node:path";
import { expand } from "brace-expansion";

/** Which files a search is about, in the two forms that search.sh needs. */
export interface Selection {
  /** The deepest folder that holds them all. The rest is relative to it. */
  folder: string;
  /** How many levels below the folder a file can be. */
  depth: number;
  /** For ripgrep. */
  globs: string[];
  /** POSIX extended regular expressions. */
  include: string;
  exclude: string;
}

/** A glob below a folder whose name is plain text. */
interface Anchored {
  base: string;
  glob: string;
}

interface Paths {
  resolve(path: string): string;
}

const ANY_DEPTH = 1000;
const MAX_ALTERNATIVES = 1000;
const SPECIAL = /[*?[\\]/;

/**
 * Reads a glob as models write it: with `./`, `~/` or an absolute path in front, with braces, as a
 * list, or after `!`. One without a slash matches at any depth below `root`.
 */
export function selectFiles(text: string, root: string, paths: Paths): Selection {
  const alternatives = alternativesOf(text);
  const anchorAll = (globs: string[]) => globs.flatMap((glob) => anchor(glob, root, paths));
  const wanted = anchorAll(alternatives.filter((glob) => !glob.startsWith("!")));
  const unwanted = anchorAll(alternatives.flatMap((glob) => /^!(.+)/s.exec(glob)?.[1] ?? []));
  const folder = wanted.map(({ base }) => base).reduce(commonFolder, wanted[0]?.base ?? root);
  const below = ({ base, glob }: Anchored) =>
    glob.startsWith("**/") && contains(base, folder)
      ? glob
      : posix.join(posix.relative(folder, base).replace(/[*?[\]\\]/g, "\\$&"), glob);
  const included = wanted.map(below);
  const excluded = unwanted.map(below);
  const depths = included.map((glob) => (glob.includes("**") ? ANY_DEPTH : glob.split("/").length));
  const forRipgrep = (glob: string) => `/${glob.replace(/[{}]/g, "\\$&")}`;
  return {
    folder,
    depth: included.length > 0 ? Math.max(...depths) : ANY_DEPTH,
    // search.sh reverses these, and the last that matches decides.
    globs: [...excluded.map((glob) => `!${forRipgrep(glob)}`), ...included.map(forRipgrep)],
    include: included.length > 0 ? `^(${included.map(toRegex).join("|")})$` : ".",
    exclude: excluded.length > 0 ? `^(${excluded.map(toRegex).join("|")})(/|$)` : "^$",
  };
}

/** Commas and brackets are also found in names, such as app/[id], so each is read both ways. */
function alternativesOf(text: string): string[] {
  // brace-expansion would take backslashes for its own.
  const expanded = expand(text.trim().replace(/\\(?![{},])/g, "\\\\"), {
    max: MAX_ALTERNATIVES + 1,
  });
  if (expanded.length > MAX_ALTERNATIVES) {
    throw new Error(`The glob has over ${MAX_ALTERNATIVES} alternatives.`);
  }
  const globs = expanded
    .flatMap((glob) => [glob, ...glob.split(/,\s*|\s+(?=[*!])/)])
    .flatMap((glob) => [glob, glob.replace(/(?<!\\)[[\]]/g, "\\$&")]);
  return [...new Set(globs)].filter(Boolean);
}

/** A relative glob may be meant from the root or from the working directory. Both are tried. */
function anchor(written: string, root: string, paths: Paths): Anchored[] {
  const glob = written.replace(/\/$/, "/**");
  if (!glob.includes("/")) return [{ base: root, glob: `**/${glob}` }];
  const segments = glob.split("/");
  const special = segments.findIndex((segment) => SPECIAL.test(segment));
  const plain = special < 0 ? segments.length - 1 : special;
  const prefix = segments.slice(0, plain).join("/") || (glob.startsWith("/") ? "/" : ".");
  const rest = segments.slice(plain).join("/");
  if (/^(\/|(~|\$HOME)\/)/.test(glob)) return [{ base: paths.resolve(prefix), glob: rest }];
  const fromCwd = paths.resolve(`./${prefix}`);
  const bases = [posix.resolve(root, prefix), ...(contains(root, fromCwd) ? [fromCwd] : [])];
  return [...new Set(bases)].map((base) => ({ base, glob: rest }));
}

function toRegex(glob: string): string {
  const tokens = /(?<=^|\/)\*\*(?:\/|$)|\*+|\?|\[[!^]?[^\]]+\]|\\?./gs;
  return glob.replace(tokens, (token, at: number) => {
    const startsSegment = at === 0 || glob[at - 1] === "/";
    if (token === "**/") return "(.*/)?";
    if (token === "**" && startsSegment && at + 2 === glob.length) return ".*";
    if (token.startsWith("*")) return "[^/]*";
    if (token === "?") return "[^/]";
    if (/^\[.+\]$/s.test(token)) return token.replace(/^\[[!^]/, "[^/");
    return token.slice(-1).replace(/[.*?+^$(){}|[\\]/, "\\$&");
  });
}

function contains(folder: string, path: string): boolean {
  return posix.join(path, "/").startsWith(posix.join(folder, "/"));
}

function commonFolder(folder: string, path: string): string {
  return contains(folder, path) ? folder : commonFolder(posix.dirname(folder), path);
}
