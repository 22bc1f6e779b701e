import type { Substitution, Value } from "../arguments.ts";
import { bindArguments, type Context, findContexts, markPlaceholders } from "./bind-arguments.ts";

const LETTER = String.raw`[\p{L}\p{M}\p{N}_.,:/@%+=-]`;
/** Plain letters, and whole quoted strings in which the shell expands nothing. */
const PIECE = String.raw`${LETTER}|(?<=${LETTER})[#?~]|'[^'\n]*'|"[^"$\\\n]*"`;
const WORDS = new RegExp(`^(?:${PIECE}| )*$`, "u");
/** After a space in `NAME=VALUE`, the shell expects a command. */
const ONE_WORD = new RegExp(`^(?:${PIECE})*$`, "u");

/**
 * Throws if an argument would be read as shell once it is pasted into an embedded command, as Claude
 * Code does. On a laptop the permission check then catches it, and a leaf asks nobody.
 */
export function refusePastedSyntax(command: string, substitution: Substitution): void {
  // This refuses what reaches a second shell, or a place that is evaluated.
  bindArguments(command, substitution);
  const { marked, values } = markPlaceholders(command, substitution);
  if (values.size === 0) return;
  const { contexts, quotedDocuments } = findContexts(marked);
  const isSafe = ([marker, { text }]: [string, Value]) => {
    // Claude Code looks for the command's end only after it has pasted.
    if (text.includes("`")) return false;
    const document = quotedDocuments.find(({ body }) => body.text.includes(marker));
    if (document) return !text.includes(document.delimiter?.value ?? "");
    // A line break ends a comment, and could end a here-document.
    if (text.includes("\n") && (!contexts.has(marker) || marked.includes("<<"))) return false;
    return isInert(text, contexts.get(marker));
  };
  const unsafe = [...values].find((pair) => !isSafe(pair));
  if (!unsafe) return;
  throw new Error(
    `Claude Code pastes an argument into this command, where the shell would read ${JSON.stringify(unsafe[1].text.slice(0, 80))} as more than text. Leave out its shell syntax, or have the command take it from a quoted here-document.`,
  );
}

function isInert(text: string, context: Context | undefined): boolean {
  switch (context) {
    case "text":
      return !/["$\\}]/.test(text);
    case "single-quoted":
    case "ansi-quoted":
      return !/['\\]/.test(text);
    case "words":
    case undefined:
      return WORDS.test(text);
    default:
      return ONE_WORD.test(text);
  }
}
