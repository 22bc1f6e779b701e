import { basename, dirname } from "node:path/posix";
import { type Block, isShell } from "../../core/claude/markdown.ts";
import { type Document, decoded } from "./document.ts";

/** Folders that skills keep their own files in. A path under any other is taken for the project's. */
const OWN_FOLDER = /^(\.\/)?(scripts|references?|assets|templates|examples|resources)\//;
const PROJECT_FOLDER =
  /^(\.\/)?(\.\w|(src|lib|app|bin|build|dist|docs?|specs?|tests?|packages|node_modules)\/)/;
export const VARIABLE = /^\$\{?CLAUDE_(SKILL_DIR|PLUGIN_ROOT)\}?"?\//;
/** The end of a file's name. Its start is found by looking back, which is quicker than trying every word. */
const NAME_END =
  /\.(?:md|txt|py|sh|[cm]?js|ts|rb|json|ya?ml|toml|html|css|sql|csv|xml|j2|tmpl|template|dot|pdf|ipynb)(?![\w/-]|\.\w)|scripts\/[\w-]{1,60}(?=[ `\r\n])/g;
const PATH_CHARACTER = /[\w./${}%@:~*<>\x80-\xff-]/;
const CREATES = [
  /\b(creat|writ|sav|generat|produc|stor|scaffold|add|put|output)(es?|ed|ten|s|ing)?\b[:*]*( [^.;]{0,60}\b(to|as|in|into|at|named|called|file|script))?[ :*`"(]*$/i,
  /(>|\s-o|\btee|\btouch|--out[\w-]*)[ =]?$/,
];
const USES =
  /\b(runs?|reads?|see|us(?:e|ing)|with|from|via|follow|python3?|bash|sh|node)\b[^.;]{0,16}$/i;
const ILLUSTRATES =
  /(\be\.g\.|\bexample\b|\bsuch as|\blike|\bgood\b|\bbad\b|\xe2\x9c\x85|\xe2\x9d\x8c)[^\n]{0,40}$/i;

interface Mention {
  written: string;
  /** The same, without a leading variable or `./`. */
  name: string;
  offset: number;
  /** The text before it on its line. */
  lead: string;
  block: Block;
  document: Document;
}

/** Everything in a block that reads as the name of a file. */
export function mentionsIn(block: Block, document: Document): Mention[] {
  const { text } = block;
  const mentions: Mention[] = [];
  for (const { 0: extension, index } of text.matchAll(NAME_END)) {
    let start = index;
    while (index - start < 200 && PATH_CHARACTER.test(text[start - 1] ?? " ")) start--;
    const before = text.slice(Math.max(0, start - 100), start);
    const raw = text.slice(start, index) + extension;
    const written = decoded(raw)
      .replace(/^(\*{1,2}(?=\w)|@)/, "")
      .replaceAll("%20", " ");
    const lead = before.slice(before.lastIndexOf("\n") + 1);
    const name = written.replace(VARIABLE, "").replace(/^\.\//, "");
    mentions.push({ written, name, offset: block.offset + start, lead, block, document });
  }
  return mentions;
}

function isLink({ lead }: Mention): boolean {
  return lead.endsWith("](") && lead.split("`").length % 2 === 1;
}

/** Whether it means a file of the skill's own. `folders` are the entries at the skill's top. */
export function pointsAtSibling(mention: Mention, folders: Set<string | undefined>) {
  const { written, lead, block } = mention;
  const { file } = mention.document;
  if (!/^[\p{L}\p{N}_. -][\p{L}\p{N}_./ -]*$/u.test(written.replace(VARIABLE, ""))) return false;
  if (/path\/to|(^|\/)(your|my)[-_]|\.\.\.|^\.\w+$/.test(written)) return false;
  if (VARIABLE.test(written)) return true;
  if (block.language !== undefined && !isShell(block)) return false;
  if (isLink(mention)) return true;
  if (ILLUSTRATES.test(lead)) return false;
  const [first] = written.replace(/^\.\//, "").split("/");
  if (written.includes("/") && folders.has(first)) return true;
  // A skill's other documents often describe the reader's project, which has a scripts/ of its own.
  if (basename(file.path) !== "SKILL.md") return false;
  return written.startsWith(`skills/${basename(dirname(file.path))}/`) || readsAsOwnFile(mention);
}

function readsAsOwnFile({ written, lead, block }: Mention): boolean {
  if (OWN_FOLDER.test(written)) return true;
  const isInFolder = /\/.*\.(md|py|sh|[cm]?js)$/.test(written) && !PROJECT_FOLDER.test(written);
  if (isInFolder && USES.test(lead)) return true;
  if (block.language !== undefined) return false;
  if (/^\.\.?\//.test(written)) return true;
  return (
    /\b(see|read|follow|consult) [`*]{0,3}$/i.test(lead) &&
    /^(?!README|CLAUDE|AGENTS|CONTRIBUTING)[^/]+\.md$/.test(written)
  );
}

/** What one passage tells its reader to create, or shows the text of, another may then use. */
export function isMadeByReader(mention: Mention): boolean {
  const { lead, block } = mention;
  const isCaption = block.language !== undefined && /^\s*(#|\/\/|--) ?$/.test(lead);
  return (
    isCaption ||
    (CREATES.some((pattern) => pattern.test(lead)) && !USES.test(lead) && !isLink(mention))
  );
}
