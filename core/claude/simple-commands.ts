import { splitArguments } from "./arguments.ts";
import { shellTokens, substitutionsIn } from "./shell-tokens.ts";

const SEPARATOR = /^([\n;|&()`]|;;|[$<]\(|[\w -]+\(\) ?\{)$/;
const REDIRECTION = /^(?:\d*|&)(>[>|]?|<)(?![&<])(.*)/s;
/** As in `echo a>file`. */
const JOINED_REDIRECTION = /^(?!\d*[<>])((?:[^"'<>\\]|"[^"]*"|'[^']*')+)([<>].*)$/s;
/** With its body. The tokenizer skips bodies too, but not one inside `"$(…)"`. */
const HERE_DOCUMENT = /(?<!<)<<-? ?\\?["']?([A-Za-z_]\w*)["']?(.*)\n[\s\S]*?^\t*\1$/gm;
/** What can stand before the program that a command runs. */
const PRELUDE =
  /^(\w+\+?=.*|-.*|[\d.]+[smhd]?|[!{]|if|then|elif|else|do|while|until|time|exec|command|builtin|env|nohup|nice|sudo|stdbuf|timeout|xargs)$/s;
/** The programs whose arguments are taken for files that they read, or change. */
const READER =
  /^(cat|head|tail|less|more|sed|awk|grep|rg|sort|cut|wc|nl|od|strings|base64|diff|jq|cp)$/;
const PATTERN_FIRST = /^(sed|awk|grep|rg|jq)$/;
const SEARCHER = /^(grep|rg)$/;
const TAKES_VALUE = /^(-[ABCegmt]|--(exclude(-dir)?|include|glob|type))$/;
const WRITER = /^(tee|rm|rmdir|mv|touch|mkdir|truncate)$/;

export interface SimpleCommand {
  /** The program and its arguments, without quotes. */
  words: string[];
  /** The command from each of its wrappers on, as in `sudo rm x` and `rm x`. */
  spellings: string[];
  /** The files of its redirections. */
  inputs: string[];
  outputs: string[];
  /** Where it runs, after any `cd`. */
  dir: string;
}

/** The commands of a script, those in pipelines and substitutions included. */
export function simpleCommands(script: string, start = "."): SimpleCommand[] {
  const commands: SimpleCommand[] = [];
  /** The working directory of this shell, then of those around it. */
  const dirs = [start];
  let tokens: string[] = [];
  for (const { token } of shellTokens(`${script.replace(HERE_DOCUMENT, "$2")}\n`)) {
    const [dir = start] = dirs;
    if (/^(#|\\\r?\n|\d?[<>]&|<<)/.test(token)) continue;
    for (const { inner } of substitutionsIn(token)) commands.push(...simpleCommands(inner, dir));
    if (!SEPARATOR.test(token)) {
      tokens.push(...(JOINED_REDIRECTION.exec(token)?.slice(1) ?? [token]));
      continue;
    }
    const command = readCommand(tokens, dir);
    if (tokens.length > 0) commands.push(command);
    tokens = [];
    dirs[0] = dirAfter(command, token);
    if (token.endsWith("(")) dirs.unshift(dir);
    else if (token === ")") dirs.shift();
  }
  return commands;
}

/** The files that a command names, as far as that can be told without running it. */
export function filesOf({ words: [program = "", ...args], inputs, outputs, dir }: SimpleCommand) {
  const isValue = (at: number) => SEARCHER.test(program) && TAKES_VALUE.test(args[at - 1] ?? "");
  const operands = args.filter((word, at) => !word.startsWith("-") && !isValue(at));
  const hasPattern = SEARCHER.test(program) && args.includes("-e");
  const files = PATTERN_FIRST.test(program) && !hasPattern ? operands.slice(1) : operands;
  const inPlace = program === "sed" && args.some((word) => /^(-\w*i|--in-place)/.test(word));
  const changed = inPlace || WRITER.test(program) ? files : [];
  const reads = [...inputs, ...(READER.test(program) ? files : [])];
  const writes = [...outputs, ...(program === "cp" ? files.slice(-1) : changed)];
  return {
    reads: reads.map((path) => within(dir, path)),
    writes: writes.map((path) => within(dir, path)),
  };
}

/** A folder that only running the command would tell is taken for the leaf's working directory. */
function dirAfter(
  { words: [program, target = "~"], dir }: SimpleCommand,
  separator: string,
): string {
  if (program !== "cd") return dir;
  // In `cd $(…)` the separator is the start of the folder's name.
  return /^-|[$`*]/.test(target + separator) ? "." : within(dir, target);
}

function within(dir: string, path: string): string {
  return /^[/~]/.test(path) ? path : `${dir}/${path}`;
}

function readCommand(tokens: string[], dir: string): SimpleCommand {
  const unquote = (token = "") => splitArguments(token).join(" ");
  const all: string[] = [];
  const inputs: string[] = [];
  const outputs: string[] = [];
  for (let at = 0; at < tokens.length; at++) {
    const [, operator, target] = REDIRECTION.exec(tokens[at] ?? "") ?? [];
    if (operator) (operator === "<" ? inputs : outputs).push(unquote(target || tokens[++at]));
    else all.push(unquote(tokens[at]));
  }
  // `command -v NAME` only looks the program up.
  const isProgram = (word: string, at: number) =>
    !PRELUDE.test(word) || /^command -[vV]$/.test(`${word} ${all[at + 1]}`);
  const start = Math.max(0, all.findIndex(isProgram));
  const spellings = all.slice(0, start + 1).map((_, at) => all.slice(at).join(" "));
  return { words: all.slice(start), spellings, inputs, outputs, dir };
}
