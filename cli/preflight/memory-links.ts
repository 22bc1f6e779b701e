import { basename, dirname, join } from "node:path/posix";
import { textField } from "../../core/claude/frontmatter.ts";
import { linksIn, tokensOf } from "../../core/claude/markdown.ts";
import type { SourceFile } from "../resolve/disk-file.ts";
import type { Warning } from "../resolve/findings.ts";
import { cachedFrontmatter } from "../resolve/frontmatter.ts";
import { cachedForEach } from "./cached-for-each.ts";
import { Document, decoded } from "./document.ts";
import { onePerCause } from "./repeats.ts";

/** `[[ -f x ]]`, with its space, is shell. */
const WIKILINK = /\[\[([^[\]\n|# ][^[\]\n|#]{0,199})[^[\]\n]{0,200}\]\]/g;
const NOTE = /^([^#:]{1,200}\.md)(#|$)/;

/** Markdown links and wikilinks in memory whose target does not travel. */
export function danglingMemoryLinks(files: SourceFile[]): Warning[] {
  const notes = files
    .filter(({ path }) => path.startsWith("memory/"))
    .map((file) => new Document(file));
  const paths = new Set(notes.map(({ file }) => file.path));
  const links = notes.flatMap((note) => linksOf(note).map((link) => ({ ...link, ...note.file })));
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

const linksOf = cachedForEach("memory links", (note) =>
  note.blocks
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
    ),
);

/** To Markdown a wikilink is plain text, and in a code span it is none. */
function wikilinksIn(line: string): string[] {
  if (!line.includes("[[")) return [];
  const prose = tokensOf(line.trimStart()).flatMap((token) =>
    token.type === "text" && !token.tokens ? token.raw : [],
  );
  return Array.from(prose.join("\n").matchAll(WIKILINK), ([, title = ""]) => title);
}

/** A wikilink names a note by its path, its file's name or its frontmatter's. */
function titlesOf({ file }: Document): string[] {
  const name = textField(cachedFrontmatter(file.data).fields.name) ?? "";
  return [file.path.slice("memory/".length), basename(file.path), name].map(titleKey);
}

function titleKey(title: string): string {
  return title.toLowerCase().replace(/\.md$/, "").replace(/[ _]/g, "-");
}

function byteOf(_: string, hex: string): string {
  return String.fromCharCode(Number.parseInt(hex, 16));
}
