import { readFileSync } from "node:fs";
import { messageOf, PromoteError } from "../../core/error.ts";

/** What people put before JSON: comments, a Markdown fence, or quotes that their shell kept. */
const BEFORE_JSON = /^(?:\s+|(?:\/\/|#|```).*|\/\*[\s\S]*?\*\/|['"‘“])*/;
/** After any of those, a bracket may also start a Markdown link. */
const START_OF_JSON = /^(\{|\[\s*[[{"“'\d\]])/;

/** Text that is not JSON is a string, unless it looks like JSON with a mistake in it. */
export function parseArgs(option: string | undefined): unknown {
  const text = textOfArgs(option);
  if (text === undefined) return undefined;
  const file = option?.startsWith("@") ? option.slice(1) : undefined;
  try {
    return JSON.parse(text);
  } catch (error) {
    if (!/\.json[c5]?$/i.test(file ?? "") && !looksLikeJson(text)) return text;
    const hint = file
      ? "JSON allows no comment and no trailing comma, and needs straight double quotes."
      : `Quote it for the shell, as in --args '{"count": 3}', or give @FILE.`;
    throw new PromoteError("usage", `--args is not JSON: ${messageOf(error)}`, { hint });
  }
}

/** What was typed, or what is in the file that it names. */
export function textOfArgs(option: string | undefined): string | undefined {
  return option?.startsWith("@") ? readText(option.slice(1)) : option;
}

function looksLikeJson(text: string): boolean {
  return /^\s*[[{]/.test(text) || START_OF_JSON.test(text.replace(BEFORE_JSON, ""));
}

function readText(file: string): string {
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    if (error instanceof TypeError) throw notUtf8(file);
    throw new PromoteError("usage", `Cannot read --args: ${messageOf(error)}`, {
      hint: "Check the path after the @.",
    });
  }
  // UTF-16 without a byte order mark is valid UTF-8, with a NUL beside each letter.
  if (text.includes("\0")) throw notUtf8(file);
  return text;
}

function notUtf8(file: string): PromoteError {
  return new PromoteError("usage", `--args: ${file} is not UTF-8 text.`, {
    hint: "Save it as UTF-8. Windows PowerShell's > writes UTF-16: use Set-Content -Encoding utf8.",
  });
}
