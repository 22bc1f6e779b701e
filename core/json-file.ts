import { existsSync, readFileSync } from "node:fs";
import * as z from "zod";
import { messageOf, PromoteError } from "./error.ts";

/** Reads a file that people edit. One that is absent or blank has no value. */
export function readJsonFile<T>(path: string, schema: z.ZodType<T>): { value?: T; text: string } {
  try {
    const text = existsSync(path) ? new TextDecoder().decode(readFileSync(path)) : "";
    return { value: text.trim() ? schema.parse(JSON.parse(text.trim())) : undefined, text };
  } catch (error) {
    throw new PromoteError("unreadable_file", `Cannot read ${path}: ${problemOf(error)}`, {
      hint:
        error instanceof z.ZodError
          ? "Give that key a value of the type that it expects, or remove the key."
          : "Fix the file. JSON allows no comment and no trailing comma.",
    });
  }
}

function problemOf(error: unknown): string {
  if (error instanceof z.ZodError) return z.prettifyError(error);
  if (!(error instanceof SyntaxError)) return messageOf(error);
  // The parser's message can quote the file, and settings may hold credentials.
  return `it is not valid JSON${/ at position \d+/.exec(error.message)?.[0] ?? ""}`;
}
