import { basename, dirname, join } from "node:path/posix";
import { textField } from "../../core/claude/frontmatter.ts";
import { linksIn, tokensOf } from "../../core/claude/markdown.ts";
import type { Warning } from "../resolve/findings.ts";
import { cachedFrontmatter } from "../resolve/frontmatter.ts";
import { type Document, decoded } from "./document.ts";
import type { Examined, MemoryLink } from "./facts.ts";
import { onePerCause } from "./repeats.ts";

/** `[[ -f x ]]`, with its space, is shell. */
const WIKILINK = /\[\[([^[\]\n|# ][^[\]\n|#]{0,199})[^[\]\n]{0,200}\]\]/g;
const NOTE = /^([^#:]{1,200}\.md)(#|$)/;

/** Markdown links and wikilinks in memory whose target does not travel. */
export function danglingMemoryLinks(files: Examined[]): Warning[] {
  const notes = files.filter(({ file }) => isNote(file.path));
  const paths = new Set(notes.map(({ file }) => file.path));
  const links = notes.flatMap(({ file: { path, origin }, facts: { memoryLinks = [] } }) =>
    memoryLinks.map((link) => ({ ...link, path, origin })),
  );
  const titles = new Set(links.some(({ isTitle }) => isTitle) ? notes.flatMap(titlesOf) : []);
  return onePerCause(
    links.flatMap(({ subject, isTitle, path, origin, line }) => {
      const target = isTitle ? titleKey(subject) : join(dirname(path), subject);
      if ((isTitle ? titles : paths).has(target)) return [];
      const cause = titleKey(basename(target));
      return { code: "dangling_memory_link" as const, subject, origin, line, cause };
    }),
  );
}

function isNote(path: string): boolean {
  return path.startsWith("memory/");
}

export function memoryLinksIn(note: Document): MemoryLink[] {
  if (!isNote(note.file.path)) return [];
  return note.blocks
    .filter((block) => block.language === undefined)
    .flatMap((block) =>
      [...block.text.matchAll(/.+/g)].flatMap(({ 0: text, index }) => {
        const linkTo = (target: string, isTitle: boolean) => ({
          subject: decoded(target.replace(/%([0-9a-f]{2})/gi, byteOf)).trim(),
          isTitle,
          line: note.at(block.offset + index).line,
        });
        const paths = linksIn(text).flatMap(({ href }) => NOTE.exec(href)?.[1] ?? []);
        return [
          ...paths.map((path) => linkTo(path, false)),
          ...wikilinksIn(text).map((title) => linkTo(title, true)),
        ];
      }),
    );
}

/** To Markdown a wikilink is plain text, and in a code span it is none. */
function wikilinksIn(line: string): string[] {
  if (!line.includes("[[")) return [];
  const prose = tokensOf(line.trimStart()).flatMap((token) =>
    token.type === "text" && !token.tokens ? token.raw : [],
  );
  return Array.from(prose.join("\n").matchAll(WIKILINK), ([, title = ""]) => title);
}

/** A wikilink names a note by its path, its file's name or its frontmatter's. */
function titlesOf({ file }: Examined): string[] {
  const name = textField(cachedFrontmatter(file).fields.name) ?? "";
  return [file.path.slice("memory/".length), basename(file.path), name].map(titleKey);
}

function titleKey(title: string): string {
  return title.toLowerCase().replace(/\.md$/, "").replace(/[ _]/g, "-");
}

function byteOf(_: string, hex: string): string {
  return String.fromCharCode(Number.parseInt(hex, 16));
}
