import { expand } from "brace-expansion";
import matter from "gray-matter";
import { parse } from "yaml";
import { onceForEach } from "../once-for-each.ts";

export type Fields = Record<string, unknown>;

export interface Frontmatter {
  fields: Fields;
  /** The byte at which the text after the frontmatter starts. */
  bodyOffset: number;
  /** Why Claude Code goes without the fields that the author meant. */
  problem?: string;
}

/** What the YAML between the two fences says. */
export type Header = Pick<Frontmatter, "fields" | "problem">;

const BYTE_ORDER_MARK = "\xef\xbb\xbf";
const MAX_BYTES = 256 * 1024;
const ONLY_HERE = "so Claude Code ignores fields that a leaf obeys";
/** gray-matter takes a word after the fence for a language, as in `---js`. Claude Code does not. */
const BARE_FENCE = /^---[ \t]*\r*\n/;

/** Never fails: as in Claude Code, a file with unrecoverable YAML loads without its fields. */
export const readFrontmatter = onceForEach((data: Buffer) => frontmatterWith(readHeader, data));

/** The same, for a caller that may know what a header says without parsing it again. */
export function frontmatterWith(read: (yaml: string) => Header, data: Buffer): Frontmatter {
  const start = data.toString("latin1", 0, 3) === BYTE_ORDER_MARK ? 3 : 0;
  // One character for each byte, here and in each replacement, so that lengths are offsets.
  let head = data.toString("latin1", start, MAX_BYTES).replace(/^---(\xc2\xa0)+/, blankAfterFence);
  const isCrOnly = /^---[ \t]*\r+[^\r\n]/.test(head);
  if (isCrOnly) head = head.replaceAll("\r", "\n");
  // Without a closing fence, gray-matter would take the whole file for its header.
  if (!BARE_FENCE.test(head) || !head.includes("\n---"))
    return { fields: {}, bodyOffset: start, problem: whyNotFenced(head) };
  // Passing options also keeps gray-matter from using its cache, which hides errors.
  const { data: header, content } = matter(head, {
    engines: { yaml: (bytes) => read(decodeLines(bytes)), javascript: refuseToEvaluate },
  });
  const { fields = {}, problem } = header as Partial<Header>;
  return {
    fields,
    bodyOffset: start + head.length - content.length,
    problem: problem ?? (isCrOnly ? `has CR line ends, ${ONLY_HERE}` : undefined),
  };
}

function decodeLines(bytes: string): string {
  return Buffer.from(bytes, "latin1")
    .toString()
    .replace(/\r{1,2}$/gm, "");
}

function refuseToEvaluate(): never {
  throw new Error("Frontmatter is never evaluated.");
}

function blankAfterFence(line: string): string {
  return "---".padEnd(line.length);
}

/** Such a file may also just start with a rule, so it is left as Claude Code reads it. */
function whyNotFenced(head: string): string | undefined {
  const [, before] = /^(\s{0,80})---\s{1,80}[a-z][\w-]{0,80}:/.exec(head) ?? [];
  if (before === undefined) return undefined;
  const cause = before ? "has blank space before its first ---" : "has no closing ---";
  return `${cause}, so its frontmatter is taken for text`;
}

export function readHeader(text: string): Header {
  const read = (yaml: string) => parseYaml(yaml) ?? parseYaml(repair(yaml));
  const fields = read(text);
  // One within a value is the author's. One in the indentation or beside a key's colon is not.
  const spaced = text.includes("\u00a0")
    ? text.replace(/^[ \u00a0-]*(?:[\w-]+\u00a0?:\u00a0*)?/gm, (lead) =>
        lead.replaceAll("\u00a0", " "),
      )
    : text;
  const meant = spaced === text ? fields : read(spaced);
  if (meant && String(Object.keys(meant)) !== String(Object.keys(fields ?? {}))) {
    return { fields: meant, problem: `has no-break spaces, ${ONLY_HERE}` };
  }
  return fields
    ? { fields }
    : { fields: {}, problem: "is not valid YAML, so none of its fields apply" };
}

function parseYaml(text: string): Fields | undefined {
  try {
    const value = parse(text, { logLevel: "error", uniqueKeys: false, prettyErrors: false });
    if (value === null) return {};
    return typeof value === "object" ? value : undefined;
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
export function listField(value: unknown, separators = ", \t\n\u00a0"): string[] | undefined {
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
