import { readFileSync } from "node:fs";
import { messageOf, PromoteError } from "../../core/error.ts";

/** Text that is not JSON is a string, unless it looks like JSON with a mistake in it. */
export function parseArgs(option: string | undefined): unknown {
  if (option === undefined) return undefined;
  const text = option.startsWith("@") ? readText(option.slice(1)) : option;
  try {
    return JSON.parse(text);
  } catch (error) {
    if (!/^\s*[[{]/.test(text)) return text;
    throw new PromoteError("usage", `--args is not JSON: ${messageOf(error)}`, {
      hint: `Quote it for the shell, as in --args '{"count": 3}', or give @FILE.`,
    });
  }
}

function readText(file: string): string {
  try {
    return new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    throw new PromoteError("usage", `Cannot read --args: ${messageOf(error)}`, {
      hint: "Check the path after the @.",
    });
  }
}
