import type * as z from "zod";

/** Gives nothing for what is not JSON of this shape. The parser's own error would quote the text. */
export function parseJson<T>(data: Buffer, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.parse(JSON.parse(new TextDecoder().decode(data)));
  } catch {
    return undefined;
  }
}
