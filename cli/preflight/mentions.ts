import { basename, dirname } from "node:path/posix";
import { isShell, type Link, linksIn } from "../../core/claude/markdown.ts";
import { type Document, decoded } from "./document.ts";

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
const CALLED_OWN = /^[`*]{0,3} (from|in) th(is|e) skill('s)? (directory|folder)/;
const ILLUSTRATES =
  /(\be\.g\.|\bexamples?\b|\bsuch as|\blike|\bgood\b|\bbad\b|\xe2\x9c\x85|\xe2\x9d\x8c)[^\n]{0,80}$/i;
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
  /** The start of the text after it. */
  trail: string;
}

/** The files that a document tells its reader to open, and those that it tells its reader to make. */
export function mentionsOf(document: Document): { mentions: Mention[]; made: string[] } {
  const mentions = new Map<string, Mention>();
  const made = new Set<string>();
  const linksAt = linkFinder(document.text);
  for (const occurrence of document.isMarkdown ? occurrencesIn(document.text) : []) {
    const { written, offset } = occurrence;
    if (isMadeByReader(occurrence)) made.add(bareName(written));
    const evidence = mayPoint(occurrence) && evidenceFor(occurrence, document, linksAt);
    const key = `${evidence} ${written}`;
    if (evidence && !mentions.has(key))
      mentions.set(key, { written, line: document.at(offset).line, evidence });
  }
  return { mentions: [...mentions.values()], made: [...made] };
}

/** A path without a leading variable or `./`. */
export function bareName(written: string): string {
  return written.replace(VARIABLE, "").replace(/^\.\//, "");
}

/** Everything that reads as the name of a file. */
function occurrencesIn(text: string): Occurrence[] {
  return Array.from(text.matchAll(NAME_END), ({ 0: extension, index }) => {
    let start = index;
    while (index - start < 200 && PATH_CHARACTER.test(text[start - 1] ?? " ")) start--;
    const end = index + extension.length;
    const before = text.slice(Math.max(0, start - 100), start);
    const lead = before.slice(before.lastIndexOf("\n") + 1);
    const written = asPath(text.slice(start, end)).replace(/^(\*{1,2}(?=\w)|@)/, "");
    return { written, offset: start, lead, trail: text.slice(end, end + 40) };
  });
}

function asPath(text: string): string {
  return decoded(text).replaceAll("%20", " ");
}

/** What the words alone can tell. Most documents have no such name, and are never parsed. */
function mayPoint({ written, lead }: Occurrence): boolean {
  if (!PLAIN_PATH.test(written.replace(VARIABLE, "")) || PLACEHOLDER.test(written)) return false;
  if (VARIABLE.test(written) || lead.endsWith("](")) return true;
  return bareName(written).includes("/") && POINTS.test(lead) && !ILLUSTRATES.test(lead);
}

function evidenceFor(
  { written, offset, lead, trail }: Occurrence,
  document: Document,
  linksAt: (offset: number) => Link[],
): Mention["evidence"] | undefined {
  const { path } = document.file;
  const block = document.blockAt(offset);
  const links = block?.language === undefined ? linksAt(offset) : [];
  const isTarget =
    lead.endsWith("](") && links.some(({ href }) => asPath(href).startsWith(written));
  // Where a link leads is what counts, whatever its text says.
  if (!isTarget && links.some(({ text }) => asPath(text).includes(written))) return undefined;
  if (VARIABLE.test(written)) return "link";
  if (isTarget) return isLinkForProject(written, path) ? undefined : "link";
  if (lead.endsWith("](") || (block?.language !== undefined && !isShell(block))) return undefined;
  return followsConvention(bareName(written), path) || CALLED_OWN.test(trail)
    ? "convention"
    : "path";
}

/** Gives the links on the line of an offset. Asked in order, it parses each line once. */
function linkFinder(text: string): (offset: number) => Link[] {
  let line = { end: -1, links: [] as Link[] };
  return (offset) => {
    if (offset > line.end) {
      const newline = text.indexOf("\n", offset);
      const end = newline === -1 ? text.length : newline;
      line = { end, links: linksIn(text.slice(text.lastIndexOf("\n", offset) + 1, end)) };
    }
    return line.links;
  };
}

/** A link into a dot-folder, or one in a template, is for the reader's project. */
function isLinkForProject(written: string, from: string): boolean {
  const withinSkill = from.replace(/^(plugins\/[^/]+\/)?skills\/[^/]+\//, "");
  return /^\.\w/.test(written) || TEMPLATE.test(withinSkill);
}

/** Whether a path in a SKILL.md is where skills keep their files, and projects do not. */
function followsConvention(name: string, from: string): boolean {
  // A skill's other documents often describe the reader's project.
  if (basename(from) !== "SKILL.md") return false;
  return (
    name.startsWith(`skills/${basename(dirname(from))}/`) ||
    /^(references?\/|\.\.\/[^/]+\/(SKILL\.md|references?\/))/.test(name)
  );
}

/** What one passage tells its reader to create, or shows the text of, another may then use. */
function isMadeByReader({ lead }: Occurrence): boolean {
  const isCaption = /^\s*(#|\/\/|--) ?$/.test(lead);
  return isCaption || (CREATES.some((pattern) => pattern.test(lead)) && !USES.test(lead));
}
