import { basename, dirname } from "node:path/posix";
import { type Block, isShell, type Link, linksIn } from "../../core/claude/markdown.ts";
import { type Document, decoded } from "./document.ts";
import { cachedForEach } from "./result-cache.ts";

export const VARIABLE = /^\$\{?CLAUDE_(SKILL_DIR|PLUGIN_ROOT)\}?"?\//;
/** The end of a file's name. Its start is found by looking back, which is quicker than trying every word. */
const NAME_END =
  /\.(?:md|txt|py|sh|[cm]?js|ts|rb|json|ya?ml|toml|html|css|sql|csv|xml|j2|tmpl|template|dot|pdf|ipynb)(?![\w/-]|\.\w)|scripts\/[\w-]{1,60}(?=[ `\r\n])/g;
const PATH_CHARACTER = /[\w./${}%@:~*<>\x80-\xff-]/;
const PLAIN_PATH = /^[\p{L}\p{N}_. -][\p{L}\p{N}_./ -]*$/u;
const PLACEHOLDER =
  /path\/to|(^|\/)(path|file|filename|link|name|foo|bar)\.\w+$|(^|\/)(your|my)[-_]|\.\.\.|^\.\w+$/;
const CREATES = [
  /\b(creat|writ|sav|generat|produc|stor|scaffold|add|put|output)(es?|ed|ten|s|ing)?\b[:*]*( [^.;]{0,60}\b(to|as|in|into|at|named|called|file|script))?[ :*`"(]*$/i,
  /(>|\s-o|\btee|\btouch|--out[\w-]*)[ =]?$/,
];
const USES =
  /\b(runs?|reads?|see|us(?:e|ing)|with|from|via|follow|python3?|bash|sh|node)\b[^.;]{0,16}$/i;
/** An order to open or run what follows, or the start of an entry in a list of files. */
const POINTS =
  /\b(run|read|load|see|follow|consult|open|python3?|bash|sh|node)\b[ :*`"@]{1,6}$|^\s*[-*|] [*`]{0,3}$/i;
const ILLUSTRATES =
  /(\be\.g\.|\bexamples?\b|\bsuch as|\blike|\bgood\b|\bbad\b|\xe2\x9c\x85|\xe2\x9d\x8c)[^\n]{0,80}$/i;
/** The links of a template are for the place where it will be put. */
const TEMPLATE = /^(.*\/)?(assets|templates?|examples?)\/|template[^/]*$/i;

export interface Mention {
  /** The path, as the document has it. */
  written: string;
  line: number;
  /**
   * Why it is taken for a file of the skill's own. A `path` is one only if the skill has its first
   * folder, since most paths in prose are the reader's project's.
   */
  evidence: "link" | "convention" | "path";
}

interface Occurrence {
  written: string;
  offset: number;
  /** The text before it on its line. */
  lead: string;
  role: "target" | "label" | "text";
  block: Block;
}

/** The files that a document tells its reader to open, and those that it tells its reader to make. */
export const mentionsOf = cachedForEach("mentions", (document) => {
  const mentions = new Map<string, Mention>();
  const made = new Set<string>();
  for (const occurrence of document.blocks.flatMap(occurrencesIn)) {
    const { written, offset } = occurrence;
    if (isMadeByReader(occurrence)) made.add(bareName(written));
    const evidence = evidenceFor(occurrence, document);
    const key = `${evidence} ${written}`;
    if (evidence && !mentions.has(key))
      mentions.set(key, { written, line: document.at(offset).line, evidence });
  }
  return { mentions: [...mentions.values()], made: [...made] };
});

/** A path without a leading variable or `./`. */
export function bareName(written: string): string {
  return written.replace(VARIABLE, "").replace(/^\.\//, "");
}

/** Everything in a block that reads as the name of a file. */
function occurrencesIn(block: Block): Occurrence[] {
  const { text } = block;
  let line = { start: 0, end: -1, links: [] as Link[] };
  return Array.from(text.matchAll(NAME_END), ({ 0: extension, index }) => {
    if (index > line.end) line = lineAt(block, index);
    let start = index;
    while (index - start < 200 && PATH_CHARACTER.test(text[start - 1] ?? " ")) start--;
    const raw = text.slice(start, index) + extension;
    const lead = text.slice(Math.max(line.start, start - 100), start);
    const written = decoded(raw)
      .replace(/^(\*{1,2}(?=\w)|@)/, "")
      .replaceAll("%20", " ");
    const role = roleOf(raw, lead, line.links);
    return { written, offset: block.offset + start, lead, role, block };
  });
}

function lineAt({ text, language }: Block, index: number) {
  const start = text.lastIndexOf("\n", index) + 1;
  const newline = text.indexOf("\n", index);
  const end = newline === -1 ? text.length : newline;
  return { start, end, links: language === undefined ? linksIn(text.slice(start, end)) : [] };
}

function roleOf(raw: string, lead: string, links: Link[]): Occurrence["role"] {
  if (lead.endsWith("](") && links.some(({ href }) => href.startsWith(raw))) return "target";
  return links.some(({ text }) => text.includes(raw)) ? "label" : "text";
}

function evidenceFor(occurrence: Occurrence, { file }: Document): Mention["evidence"] | undefined {
  const { written, lead, role, block } = occurrence;
  // Where a link leads is what counts, whatever its text says.
  if (role === "label") return undefined;
  if (!PLAIN_PATH.test(written.replace(VARIABLE, "")) || PLACEHOLDER.test(written))
    return undefined;
  if (VARIABLE.test(written)) return "link";
  if (block.language !== undefined && !isShell(block)) return undefined;
  const isMain = basename(file.path) === "SKILL.md";
  if (role === "target") {
    const isForProject = /^\.\w/.test(written) || (!isMain && isTemplate(file.path));
    return isForProject ? undefined : "link";
  }
  if (!bareName(written).includes("/") || !POINTS.test(lead) || ILLUSTRATES.test(lead))
    return undefined;
  // A skill's other documents often describe the reader's project.
  return isMain && followsConvention(bareName(written), basename(dirname(file.path)))
    ? "convention"
    : "path";
}

function isTemplate(path: string): boolean {
  return TEMPLATE.test(path.replace(/^(plugins\/[^/]+\/)?skills\/[^/]+\//, ""));
}

/** Whether a path is where skills keep their files, and projects do not. */
function followsConvention(name: string, skill: string): boolean {
  return (
    name.startsWith(`skills/${skill}/`) ||
    /^(references?\/|\.\.\/[^/]+\/(SKILL\.md|references?\/))/.test(name)
  );
}

/** What one passage tells its reader to create, or shows the text of, another may then use. */
function isMadeByReader({ lead, role, block }: Occurrence): boolean {
  const isCaption = block.language !== undefined && /^\s*(#|\/\/|--) ?$/.test(lead);
  return (
    isCaption ||
    (role === "text" && CREATES.some((pattern) => pattern.test(lead)) && !USES.test(lead))
  );
}
