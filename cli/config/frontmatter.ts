import { expand } from "brace-expansion";
import matter from "gray-matter";
import { parse } from "yaml";
import { onceForEach } from "../../core/once-for-each.ts";

export type Fields = Record<string, unknown>;

export interface Frontmatter {
  fields: Fields;
  /** The byte at which the text after the frontmatter starts. */
  bodyOffset: number;
}

const BYTE_ORDER_MARK = "\xef\xbb\xbf";
const MAX_BYTES = 256 * 1024;
/** gray-matter only splits. Given options, it also keeps no cache. */
const SPLIT_ONLY = { engines: { yaml: () => ({}) } };

/** Never fails: as in Claude Code, a file with unrecoverable YAML loads without its fields. */
export const readFrontmatter = onceForEach(parseFrontmatter);

function parseFrontmatter(data: Buffer): Frontmatter {
  const start = data.toString("latin1", 0, 3) === BYTE_ORDER_MARK ? 3 : 0;
  // One character for each byte, so that lengths are offsets.
  const head = data.toString("latin1", start, MAX_BYTES);
  // Only a bare `---` opens it: gray-matter would evaluate `---js`.
  const isFenced = /^---[ \t]*\r?\n/.test(head) && head.includes("\n---", 3);
  if (!isFenced) return { fields: {}, bodyOffset: start };
  const { matter: raw, content } = matter(head, SPLIT_ONLY);
  const text = Buffer.from(raw, "latin1").toString().replace(/\r$/gm, "");
  const fields = parsePlain(text) ?? parseYaml(text) ?? parseYaml(repair(text)) ?? {};
  return { fields, bodyOffset: start + head.length - content.length };
}

/** Most frontmatter is lines of `key: some words`, for which the YAML parser is the costliest step of a build. */
function parsePlain(text: string): Fields | undefined {
  const lines = text.split("\n").filter(Boolean);
  const pairs = lines.map((line) =>
    /^([a-z][\w-]{0,80}): ([A-Za-z](?:(?!: | #)[^\p{Cc}\ufeff])*[^\s:])$/u.exec(line),
  );
  const isPlain = pairs.every(
    (pair) => pair && !/^(true|false|null):|: (true|false|null)$/i.test(pair[0]),
  );
  return isPlain ? Object.fromEntries(pairs.map((pair) => pair?.slice(1) ?? [])) : undefined;
}

function parseYaml(text: string): Fields | undefined {
  try {
    const value = parse(text, { logLevel: "error", uniqueKeys: false, prettyErrors: false });
    return value && typeof value === "object" ? value : {};
  } catch {
    return undefined;
  }
}

/** Claude Code loads `description: Use when: x` by quoting the value, and tolerates tabs. */
function repair(text: string): string {
  const lines = text.split("\n").map((line) => {
    const [, key, rest = ""] = /^([\w-]+):[ \t](.*)/.exec(line) ?? [];
    const value = rest.trim();
    const isSound = /^(".*"|'.*'|[|>][+-]?|\[[^[\]]*\])$/.test(value);
    return key && !isSound && /[{}[\]*&#!|>%@`]|: /.test(value)
      ? `${key}: ${JSON.stringify(value)}`
      : line.replace(/^\t+/, (tabs) => "  ".repeat(tabs.length));
  });
  return lines.join("\n");
}

export function textField(value: unknown): string | undefined {
  const isScalar = ["string", "number", "boolean"].includes(typeof value);
  return (isScalar && String(value).trim()) || undefined;
}

export function flagField(value: unknown): true | undefined {
  return /^(true|yes|on|1)$/i.test(textField(value) ?? "") || undefined;
}

/** A YAML list, or one string of words. Separators within brackets, as in `Bash(git add)`, stay. */
export function listField(value: unknown, separators = ", \t\n"): string[] | undefined {
  const items = [value].flat().flatMap((item) => splitOutsideBrackets(textField(item), separators));
  return items.length > 0 ? items : undefined;
}

/** The globs of `paths:`. One that matches everything is no condition. */
export function pathsField(fields: Fields): string[] | undefined {
  const globs = listField(fields.paths, ",")?.flatMap(withoutBraces);
  return globs?.every((glob) => /^\*\*(\/\*\*)?$/.test(glob)) ? undefined : globs;
}

/** Globs are matched as gitignore patterns, which have no `{ts,tsx}`. */
export function withoutBraces(glob: string): string[] {
  return expand(glob, { max: 1000 });
}

function splitOutsideBrackets(text = "", separators: string): string[] {
  const items = [""];
  let depth = 0;
  for (const character of text) {
    depth += Number("({".includes(character)) - Number(")}".includes(character));
    if (depth <= 0 && separators.includes(character)) items.push("");
    else items[items.length - 1] += character;
  }
  return items.map((item) => item.trim()).filter(Boolean);
}
