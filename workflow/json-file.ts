import { existsSync, readFileSync } from "node:fs";
import * as z from "zod";
import { messageOf, PromoteError } from "../core/error.ts";

/** Reads a file that people edit. One that is absent or blank is `{}`, and keys keep their order. */
export function readJsonFile<T>(file: string, schema: z.ZodType<T>): { value: T; text: string } {
  try {
    const text = existsSync(file) ? new TextDecoder().decode(readFileSync(file)) : "";
    const value = JSON.parse(text.trim() || "{}");
    schema.parse(value);
    return { value, text };
  } catch (error) {
    const problem = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    throw new PromoteError("unreadable_file", `Cannot read ${file}: ${problem}`);
  }
}
