import { Lexer, type MarkedToken } from "marked";

/** Claude Code reads plain CommonMark, without GitHub's tables and bare links. */
const newLexer = () => new Lexer({ gfm: false });

/** Every token of a text, each before those within it. */
export function tokensOf(markdown: string): MarkedToken[] {
  return [...walk(unlessTooDeep(() => newLexer().lex(markdown)) ?? [])];
}

/** The block quote that a text starts with, as it is written. */
export function leadingQuote(markdown: string): string | undefined {
  return newLexer().options.tokenizer?.blockquote(markdown)?.raw;
}

/** The parser recurses, so thousands of `>` in a row overflow the stack. */
export function unlessTooDeep(lex: () => object[]): MarkedToken[] | undefined {
  try {
    return lex() as MarkedToken[];
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

export function* walk(tokens: MarkedToken[]): Generator<MarkedToken> {
  for (const token of tokens) {
    yield token;
    yield* walk(childrenOf(token));
  }
}

function childrenOf(token: MarkedToken): MarkedToken[] {
  if (token.type === "list") return token.items;
  return "tokens" in token ? ((token.tokens ?? []) as MarkedToken[]) : [];
}

export interface Link {
  text: string;
  href: string;
}

/** The links and images in one line. What only looks like one, within code, is none. */
export function linksIn(line: string): Link[] {
  if (!line.includes("](")) return [];
  return tokensOf(line.trimStart()).flatMap((token) => {
    if (token.type !== "link" && token.type !== "image") return [];
    return { text: token.text, href: token.href };
  });
}

export interface Block {
  text: string;
  /** Where the text starts in the file's. */
  offset: number;
  /** A fenced block's language, which may be empty. Prose has none. */
  language?: string;
}

/** Cuts Markdown into prose and fenced code, in lists and quotes too. A closing fence is prose. */
export function blocksOf(text: string): Block[] {
  if (!text.includes("```") && !text.includes("~~~")) return [{ text, offset: 0 }];
  // Tokens have no positions, so lines are counted, in a copy of the same length. It has no `[`,
  // since the parser drops a repeated link definition, and no `<`, since a prompt's tags, such
  // as <example>, would hide the fence below them.
  const plain = text.replaceAll("\r\n", " \n").replaceAll("\r", "\n").replace(/[<[]/g, "x");
  const starts = lineStarts(plain);
  const startOf = (line: number) => starts[line] ?? text.length;
  const blocks: Block[] = [];
  let offset = 0;
  const tokens = unlessTooDeep(() => newLexer().blockTokens(plain)) ?? [];
  for (const { line, lines, language, isQuoted } of fencesIn(tokens)) {
    blocks.push({ text: text.slice(offset, startOf(line)), offset });
    const code = text.slice(startOf(line + 1), startOf(line + 1 + lines));
    blocks.push({ text: isQuoted ? unquoted(code) : code, offset: startOf(line + 1), language });
    offset = startOf(line + 1 + lines);
  }
  blocks.push({ text: text.slice(offset), offset });
  return blocks;
}

interface Fence {
  /** The line that opens it, counted from 0. */
  line: number;
  /** How many lines of code it holds. */
  lines: number;
  language: string;
  isQuoted: boolean;
}

function* fencesIn(tokens: MarkedToken[], firstLine = 0, isQuoted = false): Generator<Fence> {
  let line = firstLine;
  for (const token of tokens) {
    if (token.type === "code" && token.codeBlockStyle !== "indented") {
      const language = /[\w!-]*/.exec(token.lang?.toLowerCase() ?? "")?.[0] ?? "";
      const lines = token.text ? newlinesIn(token.text.replace(/\n$/, "")) + 1 : 0;
      yield { line, lines, language, isQuoted };
    }
    yield* fencesIn(childrenOf(token), line, isQuoted || token.type === "blockquote");
    line += newlinesIn(token.raw);
  }
}

/** Blanks the `>` at the start of each line, so that offsets stay. */
function unquoted(code: string): string {
  return code.replace(/^[ \t>]+/gm, (marks) => marks.replaceAll(">", " "));
}

function newlinesIn(text: string): number {
  return lineStarts(text).length - 1;
}

function lineStarts(text: string): number[] {
  const starts = [0];
  for (let at = text.indexOf("\n"); at !== -1; at = text.indexOf("\n", at + 1)) starts.push(at + 1);
  return starts;
}

const SHELLS = "bash|sh|shell|zsh|console|shell-session|terminal";
const SHELL_LANGUAGE = new RegExp(`^(${SHELLS})$`);
const SHELL_MARK = new RegExp(`[\`~]{3}[ \\t]*(!|(${SHELLS})\\b)|!\``, "i");

export function isShell({ language }: Block): boolean {
  return SHELL_LANGUAGE.test(language ?? "");
}

/** False for a text that has no shell block or embedded command, without parsing it. */
export function mayHoldShell(markdown: string): boolean {
  return SHELL_MARK.test(markdown);
}

/** Gives the line of an offset. However many are asked for, the text is read once. */
export function lineFinder(text: string): (offset: number) => number {
  let starts: number[] | undefined;
  return (offset) => {
    starts ??= lineStarts(text);
    return countUpTo(starts, offset);
  };
}

/** How many of some ascending numbers are at most `limit`. */
export function countUpTo(ascending: number[], limit: number): number {
  let [low, high] = [0, ascending.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((ascending[middle] ?? 0) <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}
