import { type Command, forEachChild, parse, type SyntaxNode } from "unbash";

/** The parser reads a nested construct once for each level around it, so its time is their product. */
const MAX_LENGTH = 128 * 1024;
/** A longer script is a generated one, such as an installer with its payload. */
const MAX_SKIMMED = 256 * 1024;
/** In nodes. A `"$(…)"` takes six. */
const MAX_DEPTH = 128;

/** Shell of which we cannot tell what it runs. */
export class UnreadableShell extends Error {
  constructor(problem: string) {
    super(`The command ${problem}. Correct it, or split it up.`);
  }
}

export interface Place {
  /** The nodes around this one, outermost first. */
  ancestors: readonly SyntaxNode[];
  /** The text that the node's `pos` and `end` index. Between escaped backticks, it is not the script. */
  source: string;
  /** Visits the node's children. Those of a node that does not call it are never parsed. */
  descend(afterEach?: (child: SyntaxNode) => void): void;
}

export type Visitor = (node: SyntaxNode, place: Place) => void;

/** Visits a script's syntax tree. Throws UnreadableShell if any of it is malformed or past a limit. */
export function walkShell(script: string, visit: Visitor): void {
  if (script.length > MAX_LENGTH) throw new UnreadableShell("is longer than 128 KiB");
  walk(script, visit, (problem) => {
    throw new UnreadableShell(problem);
  });
}

/** Visits as much as the parser can recover, for text that may only look like shell. */
export function skimShell(script: string, visit: Visitor): void {
  walk(script.slice(0, MAX_SKIMMED), visit, () => {});
}

/** A command's words without their quotes. Variables and substitutions stay as they are written. */
export function wordsOf({ name, args }: Command): string[] {
  return name ? [name, ...args].map((word) => (word.type === "Word" ? word.value : word.text)) : [];
}

function walk(script: string, visit: Visitor, report: (problem: string) => void): void {
  const ancestors: SyntaxNode[] = [];
  const enter = (node: SyntaxNode, outerSource: string) => {
    if (ancestors.length > MAX_DEPTH) return report("is nested too deeply");
    const problem = syntaxProblem(node, ancestors);
    if (problem) report(`does not parse (${problem})`);
    const source = (node.type === "Script" && node.source) || outerSource;
    const descend: Place["descend"] = (afterEach) => {
      ancestors.push(node);
      forEachChild(node, (child) => {
        enter(child, source);
        afterEach?.(child);
      });
      ancestors.pop();
    };
    visit(node, { ancestors, source, descend });
  };
  try {
    enter(parse(script), script);
  } catch (error) {
    // The parser has no limit on some chains, such as `f() f() f() …`, and overflows the stack.
    if (!(error instanceof RangeError)) throw error;
    report("is nested too deeply");
  }
}

function syntaxProblem(node: SyntaxNode, ancestors: SyntaxNode[]): string | undefined {
  if (node.type === "Script") return node.errors?.[0]?.message;
  if (node.type === "Unknown") return "bad substitution";
  // Bash runs a `$(…)` between these quotes, where the parser sees only text.
  if (node.type === "SingleQuoted" && ancestors.at(-1)?.type === "ArithmeticWord") {
    return node.value.includes("$(") || node.value.includes("`")
      ? "a quoted command in arithmetic"
      : undefined;
  }
  return undefined;
}
