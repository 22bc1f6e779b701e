import type { Command, SyntaxNode, Word } from "unbash";
import { names } from "../../core/claude/shell/options.ts";
import { skimShell } from "../../core/claude/shell/syntax.ts";
import { innerCommands, mayWrap } from "../../core/claude/shell/wrappers.ts";

const BUILTINS = new Set(
  names(`alias bg break builtin case cd command continue declare dirs disown do done echo elif else
  esac eval exec exit export false fg fi for function getopts hash history if jobs kill let local
  mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source test
  then time trap true type typeset ulimit umask unalias unset until wait while deactivate`),
);
const PROGRAM = /^[a-z][a-z0-9_+-]{0,40}(\.\d+)?$/;
/** `name = value`, `name(` and `name {` are another language, in a block marked as shell. */
const OTHER_LANGUAGE = /^( ?=| ?\(| \{\s)/;
const MAX_WRAPPERS = 8;

export interface Use {
  name: string;
  offset: number;
}

/** The programs in command position, but no builtin or path, and the functions that are defined. */
export function programsIn(script: string): { uses: Use[]; functions: string[] } {
  const uses: Use[] = [];
  const functions: string[] = [];
  // A block that was saved on Windows is still typed without its carriage returns.
  const text = script.replaceAll("\r\n", "\n");
  skimShell(text, (node, { source, descend }) => {
    if (node.type === "Function") functions.push(node.name.value);
    // Between escaped backticks, positions are not those of the script.
    if (node.type === "Command" && source === text) {
      for (const word of programWords(node).filter((each) => isProgram(each, text))) {
        uses.push({ name: word.text, offset: word.pos });
      }
    }
    if (mayHoldCommand(node, source)) descend();
  });
  return { uses: text === script ? uses : withCarriageReturns(uses, script), functions };
}

/** Moves offsets that were taken without the carriage returns to where they are in the script. */
function withCarriageReturns(uses: Use[], script: string): Use[] {
  const returns = Array.from(script.matchAll(/\r\n/g), ({ index }) => index);
  let passed = 0;
  return uses
    .toSorted((a, b) => a.offset - b.offset)
    .map(({ name, offset }) => {
      while ((returns[passed] ?? Number.POSITIVE_INFINITY) <= offset + passed) passed++;
      return { name, offset: offset + passed };
    });
}

/** The command's name, then that of each command that it wraps. */
function programWords(command: Command): Word[] {
  const { name, prefix } = command;
  // `<tool> --flag` is a placeholder, which only parses as two redirections.
  if (!name || prefix.some(({ type }) => type === "Redirect")) return [];
  if (!mayWrap(name.text)) return [name];
  const layers = [[name, ...command.args]];
  for (const layer of layers) {
    if (layers.length > MAX_WRAPPERS) break;
    const words = layer.map(({ text }) => text);
    const inner = mayWrap(words[0] ?? "") ? innerCommands(words) : [];
    layers.push(...inner.slice(0, MAX_WRAPPERS).map(({ from, to }) => layer.slice(from, to)));
  }
  return layers.flatMap(([first]) => (first?.type === "Word" ? first : []));
}

export function isBuiltin(name: string): boolean {
  return BUILTINS.has(name) || name === "[" || name === ":";
}

export function isProgramName(name: string): boolean {
  return PROGRAM.test(name) && !BUILTINS.has(name);
}

function isProgram({ text, pos, end }: Word, script: string): boolean {
  const isOneOfChoices = script[pos - 1] === "|" && /^[|}\]]/.test(script.charAt(end));
  const isOtherLanguage = OTHER_LANGUAGE.test(script.slice(end, end + 3));
  return isProgramName(text) && !isOtherLanguage && !isOneOfChoices;
}

/** The parser takes a word apart only when asked, and most commands have no substitution. */
function mayHoldCommand({ type, pos, end }: SyntaxNode, source: string): boolean {
  if (type !== "Command" && type !== "Word" && type !== "HereDocBody") return true;
  // A here-document's body lies after the end of its command.
  return /[(`]|<</.test(source.slice(pos, end));
}
