import type { HereDoc, SyntaxNode } from "unbash";
import type { Substitution, Value } from "../arguments.ts";
import { reachesSecondShell } from "./second-shell.ts";
import { type Place, walkShell } from "./syntax.ts";

/** Stands for a placeholder while the command is parsed. It is one plain word in any context. */
const MARKER = /promote_placeholder\d+_/g;
const PLAIN_TEXT = /^[\p{L}\p{M}\p{N} _.,:/@%+=-]*$/u;

/** How the shell reads the place of a placeholder. */
export type Context =
  /** Among a command's words, where `$ARGUMENTS` gives several. */
  | "words"
  /** Unquoted, where it must give one word. */
  | "word"
  /** Where the shell splits nothing, as in an assignment, a pattern or `[[ ]]`. */
  | "unsplit"
  /** In double quotes or a here-document. */
  | "text"
  | "single-quoted"
  | "ansi-quoted"
  /** Where the shell expands no variable, as in the name of one. */
  | "name";

export interface BoundCommand {
  script: string;
  /** What `script` needs set, by name. */
  variables: Record<string, string>;
}

class UnsafeArgument extends Error {
  constructor(remedy: string) {
    super(`An argument could run as a command, and was refused. ${remedy}`);
  }
}

/**
 * Fills the placeholders of an embedded command. Each becomes a reference to a variable, so the
 * shell never parses an argument. Throws if one could run even so, or the command does not parse.
 */
export function bindArguments(command: string, substitution: Substitution): BoundCommand {
  const { marked, values } = markPlaceholders(command, substitution);
  if (values.size === 0) return { script: marked, variables: {} };

  const { contexts, quotedDocuments } = findContexts(marked);
  const texts: string[] = [];
  const reference = (text: string) => `\${promote_arg${texts.push(text)}}`;
  const script = withoutQuoting(marked, quotedDocuments).replace(MARKER, (marker) => {
    const value = values.get(marker);
    // A marker that is in no node is in a comment.
    return value ? render(value, contexts.get(marker) ?? "text", reference) : marker;
  });
  refuseUnsafe(script, texts);
  const variables = Object.fromEntries(texts.map((text, at) => [`promote_arg${at + 1}`, text]));
  return { script, variables };
}

/** Puts a marker in the place of each placeholder, and gives the value for each marker. */
export function markPlaceholders(command: string, substitution: Substitution) {
  const values = new Map<string, Value>();
  const marked = substitution.apply(command, (value) => {
    const marker = `promote_placeholder${values.size}_`;
    values.set(marker, value);
    return marker;
  });
  return { marked, values };
}

function render({ text, words }: Value, context: Context, reference: (text: string) => string) {
  switch (context) {
    case "words":
      return words.map((word) => `"${reference(word)}"`).join(" ");
    case "word":
      return `"${reference(words.join(" "))}"`;
    case "unsplit":
      return reference(words.join(" "));
    case "text":
      return reference(text);
    case "single-quoted":
      return `'"${reference(text)}"'`;
    case "ansi-quoted":
      return `'"${reference(text)}"$'`;
    case "name":
      if (/^[\w.-]*$/.test(text)) return text;
      throw new UnsafeArgument("In its place, only letters, digits, _, . and - are safe.");
  }
}

function refuseUnsafe(script: string, texts: string[]): void {
  // Bash runs a command in an array subscript wherever it evaluates a value as arithmetic.
  if (texts.some((text) => /\w\[/.test(text) && /\$\(|`/.test(text))) {
    throw new UnsafeArgument("Leave out its [ or $(.");
  }
  if (!texts.every((text) => PLAIN_TEXT.test(text)) && reachesSecondShell(script)) {
    throw new UnsafeArgument("Leave out its shell syntax, or do not hand it to a second shell.");
  }
}

/** Takes a command from `markPlaceholders`. A marker that has no context is in a comment. */
export function findContexts(marked: string) {
  const contexts = new Map<string, Context>();
  const quotedDocuments: HereDoc[] = [];
  // A node's children come after it, so the innermost that holds a marker has the last word.
  walkShell(marked, (node, place) => {
    const markers = "text" in node ? node.text.match(MARKER) : textOfArithmetic(node).match(MARKER);
    const parent = place.ancestors.at(-1);
    if (markers) {
      const context = contextOf(node, place);
      for (const marker of markers) contexts.set(marker, context);
      const isBody = node.type === "HereDocBody" && context === "text";
      if (isBody && isQuotedDocument(parent)) quotedDocuments.push(parent);
    }
    place.descend();
  });
  return { contexts, quotedDocuments };
}

function textOfArithmetic(node: SyntaxNode): string {
  return node.type === "ArithmeticWord" ? node.value : "";
}

function contextOf(node: SyntaxNode, { ancestors }: Place): Context {
  switch (node.type) {
    case "SingleQuoted":
      return "single-quoted";
    case "AnsiCQuoted":
      return "ansi-quoted";
    case "Assignment":
    case "HereDocDelimiter":
    case "ParameterExpansion":
    case "SimpleExpansion":
      return "name";
    case "HereDocBody":
      // Backticks would undo the escapes that let a quoted here-document expand only our variables.
      return isQuotedDocument(ancestors.at(-1)) && ancestors.some(isBackticks) ? "name" : "text";
    case "Word":
      return contextOfWord(ancestors);
    case "Literal":
      return ancestors.at(-1)?.type === "Word"
        ? contextOfWord(ancestors.slice(0, -1))
        : contextWithin(ancestors.at(-1));
    default:
      return contextWithin(node);
  }
}

function contextWithin(part: SyntaxNode | undefined): Context {
  const isPattern = ["BraceExpansion", "ExtendedGlob", "Glob"].includes(part?.type ?? "");
  return isPattern ? "word" : "text";
}

function contextOfWord(ancestors: readonly SyntaxNode[]): Context {
  const parent = ancestors.at(-1)?.type ?? "";
  if (["ArrayValue", "Command", "For", "Select"].includes(parent)) return "words";
  if (parent === "Redirect") return "word";
  if (parent !== "Default") return "unsplit";
  // The operand of `${NAME:-…}` is quoted if the whole of it is.
  const around = ancestors.at(-3);
  if (around?.type !== "Word") return "text";
  return contextOfWord(ancestors.slice(0, -3));
}

/** Turns `<<'END'` into a here-document that expands variables, with all of its own text escaped. */
function withoutQuoting(marked: string, documents: HereDoc[]): string {
  const edits = documents.flatMap(({ delimiter, body, closing }) => [
    ...[delimiter, closing].flatMap((range) =>
      range ? { pos: range.pos, end: range.end, text: "PROMOTE_END_OF_DOCUMENT" } : [],
    ),
    { pos: body.pos, end: body.end, text: body.text.replace(/[\\$`]/g, "\\$&") },
  ]);
  return edits
    .sort((a, b) => b.pos - a.pos)
    .reduce(
      (script, { pos, end, text }) => script.slice(0, pos) + text + script.slice(end),
      marked,
    );
}

function isQuotedDocument(node: SyntaxNode | undefined): node is HereDoc {
  return node?.type === "HereDoc" && node.delimiter?.quoted === true;
}

function isBackticks(node: SyntaxNode): boolean {
  return node.type === "CommandExpansion" && node.text.startsWith("`");
}
