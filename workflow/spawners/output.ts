import type * as z from "zod";

/** The records of JSON output that fit `schema`. Wrappers and updaters print other lines. */
export function recordsIn<T>(output: string, schema: z.ZodType<T>): T[] {
  const whole = parse(output);
  const values = whole === undefined ? output.split("\n").map(parse) : [whole].flat();
  return values.flatMap((value) => schema.safeParse(value).data ?? []);
}

/** `--name=value`, so that a value that starts with a dash stays a value. */
export function flags(values: Record<string, string | number | undefined>): string[] {
  return Object.entries(values).flatMap(([name, value]) =>
    value === undefined ? [] : `--${name}=${value}`,
  );
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
