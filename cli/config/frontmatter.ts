import matter from "gray-matter";
import { parse } from "yaml";

export interface Frontmatter {
  fields: Record<string, unknown>;
  /** The byte at which the text after the frontmatter starts. */
  bodyOffset: number;
  body: string;
}

// gray-matter evaluates `---js`, and without options it caches a parse error as an empty result.
const OPTIONS = { engines: { yaml: parseLeniently } };

export function readFrontmatter(data: Buffer): Frontmatter {
  const text = new TextDecoder().decode(data);
  const fenced = /^---[ \t]*\r?\n/.test(text) && text.includes("\n---", 3);
  const { data: fields, content: body } = fenced
    ? matter(text, OPTIONS)
    : { data: {}, content: text };
  return { fields, body, bodyOffset: Math.max(0, data.length - Buffer.byteLength(body)) };
}

/** Claude Code loads `description: Use when: x`, which is not YAML, by quoting the value. */
function parseLeniently(text: string): object {
  const quoted = text.replace(
    /^([\w-]+): +([^"'|>\s].*?)\s*$/gm,
    (_, key, value) => `${key}: ${JSON.stringify(value)}`,
  );
  for (const candidate of [text, quoted]) {
    try {
      const value = parse(candidate, { logLevel: "error" });
      return value && typeof value === "object" ? value : {};
    } catch {}
  }
  return {};
}
