import { posix } from "node:path";
import type { SyntaxNode } from "unbash";
import { scriptsAmong } from "./shell/interpreters.ts";
import { argumentsOf, operandsOf } from "./shell/options.ts";
import { skimShell, wordsOf } from "./shell/syntax.ts";
import { innerScript, programOf } from "./shell/wrappers.ts";

/** A path that a hook's command or a server's arguments name. */
export interface CommandPath {
  /** `user` is ~/.claude, and `home` the rest of the home. A relative path is the project's. */
  root: "project" | "user" | "plugin" | "home" | "absolute";
  /** Below the root, and empty for the root itself. With a variable or a glob, the folder before it. */
  rest: string;
  /** `run` is a program, or the script of an interpreter. `tested` is only looked for, as by `[ -f`. */
  use: "run" | "written" | "tested" | "named";
  /** Set if it is relative to the folder in which the command starts. */
  isRelative?: boolean;
}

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
  ["user", startOfPath(String.raw`(?:${HOME})/\.claude`)],
  ["home", startOfPath(HOME)],
];
/** An option's or a variable's name, as in `--config=PATH`. */
const LABEL = /^(?:--?[\w-]+|\w+)=/;
const MAX_NESTING = 4;

function startOfPath(root: string): RegExp {
  return new RegExp(`^(?:${root})(?=/|$)`);
}

/** The paths in a line of shell, also within `sh -c '…'`. */
export function pathsInCommand(command: string, depth = 0): CommandPath[] {
  const paths: CommandPath[] = [];
  let folder: Folder;
  skimShell(command, (node, { descend }) => {
    paths.push(...pathsOfNode(node, depth).flatMap((path) => seenFrom(folder, path) ?? []));
    if (node.type === "Command" && node.name?.value === "cd")
      folder = folderAfter(wordsOf(node).slice(1).at(-1));
    descend();
  });
  return paths;
}

function pathsOfNode(node: SyntaxNode, depth: number): CommandPath[] {
  if (node.type === "Redirect" && node.target)
    return pathOfWord(node.target.value, node.operator === "<" ? "named" : "written");
  if (node.type === "TestUnary") return pathOfWord(node.operand.value, "tested");
  const assigned = node.type === "Assignment" && node.value.type === "Word" && node.value.value;
  if (assigned) return pathOfWord(assigned, "named");
  return node.type === "Command" ? pathsInArguments(wordsOf(node), depth) : [];
}

/** The same for a program and its arguments. */
export function pathsInArguments(words: string[], depth = 0): CommandPath[] {
  const [scripts, nested] = [scriptsAmong(words), innerScript(words)];
  const { folder, at } = directoryOfUv(words);
  return words.flatMap((word, index) => {
    if (word === nested) return depth < MAX_NESTING ? pathsInCommand(word, depth + 1) : [];
    const use = scripts.includes(index) ? "run" : useOfOperand(words, index);
    const paths = use ? pathOfWord(word, use) : [];
    return index > at ? paths.flatMap((path) => seenFrom(folder, path) ?? []) : paths;
  });
}

/** `uv --directory DIR` goes there first. `at` is the index of the word that names it. */
function directoryOfUv(words: string[]): { folder?: Folder; at: number } {
  const options = programOf(words) === "uv" ? [...argumentsOf(words, ["--directory"])] : [];
  const found = options.find(({ option }) => option === "--directory");
  return found ? { folder: folderAfter(found.value), at: found.at } : { at: words.length };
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

function seenFrom(folder: Folder, path: CommandPath): CommandPath | undefined {
  if (folder === undefined || !path.isRelative) return path;
  if (folder === null) return undefined;
  return { root: folder.root, rest: posix.join(folder.rest, path.rest), use: path.use };
}

function pathOfWord(word: string, use: CommandPath["use"]): CommandPath[] {
  const text = word.replace(LABEL, "");
  for (const [root, pattern] of ROOTS) {
    const [match] = pattern.exec(text) ?? [];
    if (match) return [{ root, rest: knownPart(text.slice(match.length)), use }];
  }
  if (text.startsWith("/")) return [{ root: "absolute", rest: knownPart(text), use }];
  const isPath = /^[\p{L}\p{N}_.]/u.test(text) && (use === "run" || /^[^\s:=]*\//.test(text));
  return isPath ? [{ root: "project", rest: knownPart(text), use, isRelative: true }] : [];
}

function knownPart(path: string): string {
  const open = path.search(/[$`*?[{]/);
  const known = open === -1 ? path : path.slice(0, path.lastIndexOf("/", open) + 1);
  return posix.normalize(`./${known}`).replace(/^\.(\/|$)|\/$/g, "");
}

function folderAfter(target = ""): Folder {
  const [path] = pathOfWord(target, "run");
  if (!path) return null;
  return path.root === "project" && path.rest === "" ? undefined : path;
}
