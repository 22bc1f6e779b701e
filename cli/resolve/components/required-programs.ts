import { basename } from "node:path/posix";
import type { AndOr, Command, SyntaxNode } from "unbash";
import { scriptsAmong } from "../../../core/claude/shell/interpreters.ts";
import { skimShell, wordsOf } from "../../../core/claude/shell/syntax.ts";
import { innerCommands, innerScript } from "../../../core/claude/shell/wrappers.ts";
import { interpreterOf } from "../../preflight/programs.ts";
import { isProgramName } from "../../preflight/shell.ts";
import type { SourceFile } from "../collector.ts";

const PROBE =
  /\b(?:command\s+-[vV]|which|type(?:\s+-[a-zP]+)?|hash)\s+["']?([\w.+-]+)|([\w.+-]+)\s+--version\b/g;
const FUNCTION = /^\s*(?:function\s+([\w:.-]+)|([\w:.-]+)\s*\(\))/gm;
/** What follows one of these after `&&` runs only sometimes. */
const CONDITION = /^(!|\[|\(\(|(test|command|which|type|hash)\s)|\bgrep\s|\bjq\s+-\w*e/;
/** After these, the rest of a script may not run, or may find its programs somewhere else. */
const CHANGES_COURSE = /\b(exit|return)\b(?!\s+[1-9])|\bexec\s|\bPATH=|\bactivate\b|\bnvm\b/;
/** Giving up for want of input says nothing about the machine. */
const NO_INPUT = /^(?:if\s+)?\[\[?\s+-[zn]\s+"?\$\{?(\w+)\}?"?\s+\]/;
const SYSTEM_PROGRAM = /^\/(usr|bin|sbin|opt|snap)\/[\w./+-]+$/;
const MAX_DEPTH = 4;

/**
 * The programs without which a command cannot work, in it and in the `files` that it runs. A missing
 * one stops a push, so one that is run only sometimes, is looked for first or may fail is left out.
 */
export function requiredPrograms(command: string, files: SourceFile[]): string[] {
  const shell = [command, ...files.filter(isShellScript).map(({ data }) => data.toString())];
  const excused = new Set(
    shell.flatMap((text) =>
      [...text.matchAll(PROBE), ...text.matchAll(FUNCTION)].map((match) => match[1] ?? match[2]),
    ),
  );
  return [...new Set(programsOf(command, files, 0))].filter((name) => !excused.has(name));
}

export function isShellScript({ path, data }: Pick<SourceFile, "path" | "data">): boolean {
  const interpreter = interpreterOf(data.toString("latin1", 0, 400))[0]?.name;
  return interpreter ? /^(ba|z|da)?sh$/.test(interpreter) : /\.(ba|z)?sh$/.test(path);
}

function programsOf(script: string, files: SourceFile[], depth: number): string[] {
  if (depth > MAX_DEPTH) return [];
  const ofWords = (words: string[]): string[] => {
    const [program = ""] = words;
    const nested = innerScript(words);
    const ofScripts = scriptsAmong(words).flatMap((index) => {
      const file = files.find(({ path }) => basename(path) === basename(words[index] ?? ""));
      if (!file) return [];
      const text = file.data.toString();
      return [
        ...(index === 0 ? interpreterOf(text).map(({ name }) => name) : []),
        ...(isShellScript(file) ? programsOf(text, files, depth + 1) : []),
      ];
    });
    return [
      ...(isProgramName(program) || SYSTEM_PROGRAM.test(program) ? [program] : []),
      ...(nested && program !== "trap" ? programsOf(nested, files, depth + 1) : []),
      ...innerCommands(words).flatMap(({ from, to }) => ofWords(words.slice(from, to))),
      ...ofScripts,
    ];
  };
  // A name with an underscore is most often a function, from a file that could not be followed.
  return certainCommands(script)
    .flatMap(ofWords)
    .filter((name) => !name.includes("_") || !/^\s*(source|\.)\s/m.test(script));
}

/** The words of each command that runs whenever the script does. */
function certainCommands(script: string): string[][] {
  const commands: string[][] = [];
  let isCertain = true;
  skimShell(script, (node, { ancestors, source, descend }) => {
    if (!isCertain || isOnlySometimes(node, ancestors.at(-1), source)) return;
    if (node.type === "Command" && !setsPath(node)) commands.push(wordsOf(node));
    descend();
    if (node.type !== "Statement" || node.command.type === "Function") return;
    const text = source.slice(node.pos, node.end);
    const input = NO_INPUT.exec(text)?.[1];
    if (CHANGES_COURSE.test(text) && !(input && script.includes(`${input}=`))) isCertain = false;
  });
  return commands;
}

function setsPath({ prefix }: Command): boolean {
  return prefix.some((each) => each.type === "Assignment" && each.name === "PATH");
}

function isOnlySometimes(node: SyntaxNode, parent: SyntaxNode | undefined, source: string) {
  if (["Function", "Case", "For", "ArithmeticFor", "ParameterExpansion"].includes(node.type))
    return true;
  if (parent?.type === "If" || parent?.type === "While") return node.pos !== parent.clause.pos;
  return parent?.type === "AndOr" && !isCertainIn(parent, node, source);
}

function isCertainIn({ commands, operators }: AndOr, node: SyntaxNode, source: string): boolean {
  const textOf = ({ pos, end }: SyntaxNode) => source.slice(pos, end);
  const index = commands.findIndex(({ pos }) => pos === node.pos);
  const fallback = operators.indexOf("||");
  const givesUp = commands.slice(fallback + 1).some((each) => /\bexit\s+[1-9]/.test(textOf(each)));
  if (fallback !== -1 && (index > fallback || !givesUp)) return false;
  return !commands.slice(0, index).some((earlier) => CONDITION.test(textOf(earlier)));
}
