import { dirname } from "node:path/posix";
import { type Block, blocksOf, countUpTo, lineFinder } from "../../core/claude/markdown.ts";
import type { SourceFile } from "../resolve/collector.ts";

const MAX_LINE = 16_384;

/** A file as the checks read it. It is decoded and cut up once for them all, and only if one asks. */
export class Document {
  readonly file: Pick<SourceFile, "path" | "origin" | "data">;
  readonly isBinary: boolean;
  readonly isMarkdown: boolean;
  #raw?: string;
  #text?: string;
  #blocks?: Block[];
  #blockStarts?: number[];
  #lineOf?: (offset: number) => number;

  constructor(file: Document["file"]) {
    this.file = file;
    this.isBinary = file.data.subarray(0, 8000).includes(0);
    this.isMarkdown = file.path.endsWith(".md");
  }

  /** One character for each byte: quick to make and to search, and every pattern is ASCII. */
  get raw(): string {
    this.#raw ??= this.file.data.toString("latin1");
    return this.#raw;
  }

  /** The same with LF for a lone CR, and without its overlong lines, which hold only data. */
  get text(): string {
    this.#text ??= this.isBinary ? "" : withoutLongLines(this.raw.replace(/\r(?!\r?\n)/g, "\n"));
    return this.#text;
  }

  /** Empty unless it is Markdown. */
  get blocks(): Block[] {
    this.#blocks ??= this.isMarkdown ? blocksOf(this.text) : [];
    return this.#blocks;
  }

  blockAt(offset: number): Block | undefined {
    this.#blockStarts ??= this.blocks.map((block) => block.offset);
    return this.blocks[countUpTo(this.#blockStarts, offset) - 1];
  }

  /** The fields that place a finding. */
  at(offset: number): { origin: string; line: number } {
    this.#lineOf ??= lineFinder(this.text);
    return { origin: this.file.origin, line: this.#lineOf(offset) };
  }
}

/** The files' paths in the bundle, and the folders that hold them. */
export function pathsAndFolders(files: { file: SourceFile }[]): Set<string> {
  const paths = new Set<string>();
  for (const { file } of files) {
    for (let path = file.path; path !== "." && !paths.has(path); path = dirname(path))
      paths.add(path);
  }
  return paths;
}

function withoutLongLines(text: string): string {
  let kept = "";
  let from = 0;
  // A line that long must cross one of these positions.
  for (let at = MAX_LINE; at < text.length; at += MAX_LINE) {
    const start = text.lastIndexOf("\n", at) + 1;
    const newline = text.indexOf("\n", at);
    const end = newline === -1 ? text.length : newline;
    if (end - start <= MAX_LINE) continue;
    kept += text.slice(from, start);
    from = at = end;
  }
  return kept + text.slice(from);
}

/** A piece of a document's text, as its author wrote it. */
export function decoded(piece: string): string {
  if (!/[\x80-\xff]/.test(piece)) return piece;
  return Buffer.from(piece, "latin1").toString().normalize();
}

export function isUtf16(text: string): boolean {
  return text.startsWith("\xff\xfe") || text.startsWith("\xfe\xff");
}
