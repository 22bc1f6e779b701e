import { basename, dirname, join } from "node:path/posix";
import { readFrontmatter, textField } from "../../core/claude/frontmatter.ts";
import type { Warning } from "../resolve/findings.ts";
import { type Document, decoded } from "./document.ts";

const LINK =
  /`[^`\n]{1,400}`|\[\[([^[\]\n|#]{1,200})[^[\]\n]{0,200}\]\]|\]\(<?([^()<>\n#:]{1,200}\.md)[)>#\s]/g;

/** Markdown links and wikilinks in memory whose target does not travel. */
export function danglingMemoryLinks(documents: Document[]): Warning[] {
  const notes = documents.filter(({ file }) => file.path.startsWith("memory/"));
  const paths = new Set(notes.map(({ file }) => file.path));
  const titles = new Set(
    notes.some(({ text }) => text.includes("[[")) ? notes.flatMap(titlesOf) : [],
  );
  return notes.flatMap((note) =>
    note.blocks
      .filter((block) => block.language === undefined)
      .flatMap((block) =>
        [...block.text.matchAll(LINK)].flatMap(({ 1: title, 2: path, index }) => {
          const subject = decoded((title ?? path ?? "").replace(/%([0-9a-f]{2})/gi, byteOf)).trim();
          const found = title
            ? titles.has(titleKey(subject))
            : paths.has(join(dirname(note.file.path), subject));
          // `[[ -f x ]]` is shell.
          if (!subject || found || title?.startsWith(" ")) return [];
          return [
            { code: "dangling_memory_link" as const, subject, ...note.at(block.offset + index) },
          ];
        }),
      ),
  );
}

/** A wikilink names a note by its path, its file's name or its frontmatter's. */
function titlesOf({ file }: Document): string[] {
  const name = textField(readFrontmatter(file.data).fields.name) ?? "";
  return [file.path.slice("memory/".length), basename(file.path), name].map(titleKey);
}

function titleKey(title: string): string {
  return title.toLowerCase().replace(/\.md$/, "").replace(/[ _]/g, "-");
}

function byteOf(_: string, hex: string): string {
  return String.fromCharCode(Number.parseInt(hex, 16));
}
