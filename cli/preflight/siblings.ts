import { basename, dirname, join } from "node:path/posix";
import type { Contents } from "../../core/bundle/manifest.ts";
import type { Warning } from "../config/findings.ts";
import { type Document, decoded } from "./document.ts";
import { type Block, isShell } from "./markdown.ts";

/** Folders that skills keep their own files in. A path under any other is taken for the project's. */
const OWN_FOLDER = /^(\.\/)?(scripts|references?|assets|templates|examples|resources)\//;
const VARIABLE = /^\$\{?CLAUDE_(SKILL_DIR|PLUGIN_ROOT)\}?"?\//;
/** The end of a file's name. Its start is found by looking back, which is quicker than trying every word. */
const EXTENSION =
  /\.(?:md|txt|py|sh|[cm]?js|ts|rb|json|ya?ml|toml|html|css|sql|csv|xml|j2|tmpl|template|dot|pdf|ipynb)(?![\w/-]|\.\w)/g;
const PATH_CHARACTER = /[\w./${}%@:~*<>\x80-\xff-]/;
const CREATES =
  /\b(creat|writ(?!ing)|sav|generat|output|produc|emit|stor|nam(?:ed|e it)|scaffold)\w*\b[^.;\n]{0,60}$|(>|\b(?:-o|tee|touch)|--out\w*)[ =]?$/i;
const USES =
  /\b(run|read|see|us(?:e|ing)|with|from|via|follow|python3?|bash|sh|node)\b[^.;]{0,16}$/i;
const ILLUSTRATES =
  /(\be\.g\.|\bexample\b|\bsuch as|\blike|\bgood\b|\bbad\b|\xe2\x9c\x85|\xe2\x9d\x8c)[^\n]{0,40}$/i;

interface Mention {
  written: string;
  offset: number;
  /** The text before it on its line. */
  lead: string;
  block: Block;
}

/** The paths that a skill, command or agent tells its reader to open, and that do not travel. */
export function missingSiblings(documents: Document[], contents: Contents): Warning[] {
  const present = new Set(documents.map(({ file }) => file.path));
  const skills = new Map(contents.skills.map((skill) => [dirname(skill.path), skill]));
  const prompts = new Map(
    [...contents.commands, ...contents.agents].map((item) => [item.path, item]),
  );
  const ownerOf = (path: string): string | undefined =>
    skills.has(path) || prompts.has(path)
      ? path
      : path.includes("/")
        ? ownerOf(dirname(path))
        : undefined;
  const owned = new Map<string, Document[]>();
  for (const document of documents) {
    const owner = ownerOf(document.file.path);
    if (!owner) continue;
    if (!owned.has(owner)) owned.set(owner, []);
    owned.get(owner)?.push(document);
  }
  return [...owned].flatMap(([owner, members]) => {
    const plugin = (skills.get(owner) ?? prompts.get(owner))?.plugin;
    const roots = {
      skill: skills.has(owner) ? owner : undefined,
      plugin: plugin && `plugins/${plugin}`,
    };
    return missingOf(members, roots, present);
  });
}

interface Roots {
  skill?: string;
  plugin?: string;
}

function missingOf(members: Document[], roots: Roots, present: Set<string>): Warning[] {
  const folders = new Set(
    members.map(({ file }) => file.path.slice((roots.skill?.length ?? 0) + 1).split("/")[0]),
  );
  const settled = new Set<string>();
  const missing = new Map<string, Warning>();
  for (const document of members) {
    for (const mention of document.blocks.flatMap(mentionsIn)) {
      const { written } = mention;
      const name = written.replace(VARIABLE, "").replace(/^\.\//, "");
      if (isMadeByReader(mention)) settled.add(name);
      if (missing.has(name) || !pointsAtSibling(mention, document, folders)) continue;
      const targets = targetsOf(written, document.file.path, roots);
      if (isFound(targets, present)) continue;
      missing.set(name, { code: "missing_sibling", subject: name, ...document.at(mention.offset) });
    }
  }
  return [...missing].flatMap(([name, warning]) => (settled.has(name) ? [] : [warning]));
}

/** What one passage tells its reader to create, or shows the text of, another may then use. */
function isMadeByReader(mention: Mention): boolean {
  const { lead, block } = mention;
  const isCaption = block.language !== undefined && /^\s*(#|\/\/|--) ?$/.test(lead);
  return isCaption || (CREATES.test(lead) && !USES.test(lead) && !isLink(mention));
}

function isFound(targets: string[], present: Set<string>): boolean {
  return targets.length === 0 || targets.some((target) => present.has(target));
}

function mentionsIn(block: Block): Mention[] {
  const { text } = block;
  const mentions: Mention[] = [];
  for (const { 0: extension, index } of text.matchAll(EXTENSION)) {
    let start = index;
    while (index - start < 200 && PATH_CHARACTER.test(text[start - 1] ?? " ")) start--;
    const before = text.slice(Math.max(0, start - 100), start);
    const raw = text.slice(start, index) + extension;
    const written = decoded(raw)
      .replace(/^(\*{1,2}(?=\w)|@)/, "")
      .replaceAll("%20", " ");
    const lead = before.slice(before.lastIndexOf("\n") + 1);
    mentions.push({ written, offset: block.offset + start, lead, block });
  }
  return mentions;
}

function isLink({ lead }: Mention): boolean {
  return lead.endsWith("](") && lead.split("`").length % 2 === 1;
}

function pointsAtSibling(mention: Mention, { file }: Document, folders: Set<string | undefined>) {
  const { written, lead, block } = mention;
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
  if (OWN_FOLDER.test(written)) return true;
  if (block.language !== undefined) return false;
  if (/^\.\.?\//.test(written)) return true;
  return (
    /\b(see|read|follow|consult) [`*]{0,3}$/i.test(lead) &&
    /^(?!README|CLAUDE|AGENTS|CONTRIBUTING)[^/]+\.md$/.test(written)
  );
}

/** Where in the bundle a mention may point. */
function targetsOf(written: string, from: string, { skill, plugin }: Roots): string[] {
  const variable = VARIABLE.exec(written)?.[1];
  if (variable) {
    const root = variable === "SKILL_DIR" ? skill : plugin;
    return root ? [join(root, written.replace(VARIABLE, ""))] : [];
  }
  // A command's or agent's relative paths are the project's.
  if (!skill) return [];
  return [dirname(from), skill, dirname(skill), plugin ?? skill].map((base) => join(base, written));
}
