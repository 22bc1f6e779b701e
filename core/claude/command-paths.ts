import { posix } from "node:path";
import type { SyntaxNode, Word } from "unbash";
import { scriptsAmong } from "./shell/interpreters.ts";
import { operandsOf } from "./shell/options.ts";
import { skimShell } from "./shell/syntax.ts";
import { innerScript } from "./shell/wrappers.ts";

/** A path that a hook's command or a server's arguments name. */
export interface CommandPath {
  /** `user` is ~/.claude, and `home` the rest of the home. A relative path is the project's. */
  root: "project" | "user" | "plugin" | "home" | "absolute";
  /** Below the root, and empty for the root itself. With a variable or a glob, the folder before it. */
  rest: string;
  /** `run` is a program, or the script of an interpreter. `tested` is only looked for, as by `[ -f`. */
  use: "run" | "written" | "tested" | "named";
  /**
   * The text that spells the root, which is empty for a relative path. There is none for a path that
   * is relative to the folder of an earlier `cd`.
   */
  span?: { start: number; end: number };
}

/** Gives the folder that is to stand for a path's root. It must need no quoting in a shell. */
export type Reroot = (path: CommandPath) => string | undefined;

/** Where a `cd` went, if not to the project. Null is a folder that cannot be known. */
type Folder = CommandPath | null | undefined;

const variable = (name: string) =>
  String.raw`\$${name}\b|\$\{${name}(?::?[-?](?:[^{}]|\{\w+\})*)?\}`;
const HOME = `~|${variable("HOME")}`;
const GIT_TOP = String.raw`git rev-parse --show-toplevel[^)\x60]*`;
const ROOTS: [CommandPath["root"], RegExp][] = [
  ["project", startOfPath(`${variable("CLAUDE_PROJECT_DIR")}|${variable("PWD")}`)],
  ["project", startOfPath(String.raw`\$\((?:pwd|${GIT_TOP})\)|\x60(?:pwd|${GIT_TOP})\x60`)],
  ["plugin", startOfPath(variable("CLAUDE_PLUGIN_ROOT"))],
  ["user", startOfPath(variable("CLAUDE_CONFIG_DIR"))],
  ["user", startOfPath(String.raw`(?:${HOME})/\.claude|"(?:${HOME})"/\.claude`)],
  ["home", startOfPath(HOME)],
];
/** An option's or a variable's name, as in `--config=PATH`. */
const LABEL = /^["']?(?:--?[\w-]+|\w+)=/;
const MAX_NESTING = 4;

function startOfPath(root: string): RegExp {
  return new RegExp(String.raw`^((?:\\?["'])*?)(${root})(?=(?:\\?["'])*(?:/|$))`);
}

/** The paths in a line of shell, also within `sh -c '…'`. */
export function pathsInCommand(command: string, depth = 0): CommandPath[] {
  const paths: CommandPath[] = [];
  let folder: Folder;
  skimShell(command, (node, { source, descend }) => {
    // Between escaped backticks, positions are not those of the command.
    if (source !== command) return;
    paths.push(...pathsOfNode(node, depth).flatMap((path) => seenFrom(folder, path) ?? []));
    if (node.type === "Command" && node.name?.value === "cd")
      folder = folderAfter(node.args.at(-1)?.text ?? "");
    descend();
  });
  return paths;
}

function pathsOfNode(node: SyntaxNode, depth: number): CommandPath[] {
  if (node.type === "Redirect" && node.target)
    return pathAt(node.target, node.operator === "<" ? "named" : "written");
  if (node.type === "TestUnary") return pathAt(node.operand, "tested");
  if (node.type !== "Command") return [];
  const words = node.name ? [node.name, ...node.args] : [];
  const values = words.map((word) => (word.type === "Word" ? word.value : word.text));
  const [scripts, nested] = [scriptsAmong(values), innerScript(values)];
  return [
    ...node.prefix.flatMap((each) => (each.type === "Assignment" ? pathAt(each, "named") : [])),
    ...words.flatMap((word, index) => {
      if (values[index] !== nested || !/^(["']).*\1$/s.test(word.text))
        return pathAt(word, scripts.includes(index) ? "run" : useOfOperand(values, index));
      const inner = depth < MAX_NESTING ? pathsInCommand(word.text.slice(1, -1), depth + 1) : [];
      return inner.map((path) => shifted(path, word.pos + 1));
    }),
  ];
}

/** Gives nothing for a word that is only text, such as the pattern of `grep`. */
function useOfOperand(words: string[], index: number): CommandPath["use"] | undefined {
  const [program = ""] = words;
  if (/^(\[|test)$/.test(program)) return "tested";
  if (/^(tee|touch|mkdir|rm|mv)$/.test(program)) return "written";
  const isPattern =
    /grep$/.test(program) && !words.includes("-f") && operandsOf(words)[0] === words[index];
  return isPattern || /^(echo|printf)$/.test(program) ? undefined : "named";
}

function pathAt(
  { text, pos }: Pick<Word, "text" | "pos">,
  use?: CommandPath["use"],
): CommandPath[] {
  const path = use && pathOfWord(text, use, true);
  return path ? [shifted(path, pos)] : [];
}

function seenFrom(folder: Folder, path: CommandPath): CommandPath | undefined {
  const isRelative = path.root === "project" && path.span?.start === path.span?.end;
  if (folder === undefined || !isRelative) return path;
  if (folder === null) return undefined;
  return { root: folder.root, rest: posix.join(folder.rest, path.rest), use: path.use };
}

/** The same for a program and its arguments, which no shell reads. A span is within its own word. */
export function pathsInArguments(words: string[]): (CommandPath & { index: number })[] {
  const [scripts, nested] = [scriptsAmong(words), innerScript(words)];
  return words.flatMap((word, index) => {
    const use = scripts.includes(index) ? "run" : "named";
    const paths = word === nested ? pathsInCommand(word) : [pathOfWord(word, use, false) ?? []];
    return paths.flat().map((path) => ({ ...path, index }));
  });
}

/** The command, with another root for each path that `reroot` gives one. */
export function rerootCommand(command: string, reroot: Reroot): string {
  return withRoots(command, pathsInCommand(command), reroot);
}

export function rerootArguments(words: string[], reroot: Reroot): string[] {
  const paths = pathsInArguments(words);
  return words.map((word, at) =>
    withRoots(
      word,
      paths.filter(({ index }) => index === at),
      reroot,
    ),
  );
}

function withRoots(text: string, paths: CommandPath[], reroot: Reroot): string {
  const lastFirst = paths.toSorted((a, b) => (b.span?.start ?? 0) - (a.span?.start ?? 0));
  return lastFirst.reduce((result, path) => {
    const root = reroot(path);
    if (!path.span || root === undefined) return result;
    const { start, end } = path.span;
    return result.slice(0, start) + root + (start === end ? "/" : "") + result.slice(end);
  }, text);
}

function pathOfWord(word: string, use: CommandPath["use"], isShell: boolean) {
  const label = LABEL.exec(word)?.[0].length ?? 0;
  const text = word.slice(label);
  const at = (root: CommandPath["root"], start: number, end: number): CommandPath => ({
    root,
    rest: restOf(text.slice(end), isShell),
    use,
    span: { start: label + start, end: label + end },
  });
  for (const [root, pattern] of ROOTS) {
    const [match, quotes = ""] = pattern.exec(text) ?? [];
    if (match) return at(root, quotes.length, match.length);
  }
  const start = /^(\\?["'])*/.exec(text)?.[0].length ?? 0;
  const bare = text.slice(start);
  if (bare.startsWith("/")) return at("absolute", start, start);
  const isPath = /^[\p{L}\p{N}_.]/u.test(bare) && (use === "run" || /^[^\s:=]*\//.test(bare));
  return isPath ? at("project", start, start) : undefined;
}

function restOf(written: string, isShell: boolean): string {
  const text = isShell ? written.replace(/\\?["']|\\(?=.)/g, "") : written;
  const open = text.search(isShell ? /[$`*?[{]/ : /\$/);
  const known = open === -1 ? text : text.slice(0, text.lastIndexOf("/", open) + 1);
  return posix.normalize(`./${known}`).replace(/^\.(\/|$)|\/$/g, "");
}

function folderAfter(target: string): Folder {
  if (/^["']?\.\/?["']?$/.test(target)) return undefined;
  const path = pathOfWord(target, "run", true);
  if (!path) return null;
  return path.root === "project" && path.rest === "" ? undefined : path;
}

function shifted(path: CommandPath, by: number): CommandPath {
  const { span } = path;
  return span ? { ...path, span: { start: span.start + by, end: span.end + by } } : path;
}
