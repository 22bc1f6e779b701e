import { type Block, blocksOf, lineFinder } from "../../core/claude/markdown.ts";
import type { SourceFile } from "../resolve/collector.ts";

const MAX_LINE = 16_384;

/** A file as the checks read it, decoded and cut up once for them all. */
export interface Document {
  file: SourceFile;
  /** One character for each byte: quick to make and to search, and every pattern is ASCII. */
  raw: string;
  /** The same without its overlong lines, which hold data and not prose or shell. */
  text: string;
  isBinary: boolean;
  /** Empty unless it is Markdown. */
  blocks: Block[];
  /** The fields that place a finding. */
  at(offset: number): { origin: string; line: number };
}

export function documentOf(file: SourceFile): Document {
  const raw = file.data.toString("latin1");
  const isBinary = file.data.subarray(0, 8000).includes(0);
  const text = isBinary ? "" : withoutLongLines(raw);
  const blocks = file.path.endsWith(".md") ? blocksOf(text) : [];
  const lineOf = lineFinder(text);
  return {
    file,
    raw,
    text,
    isBinary,
    blocks,
    at: (offset) => ({ origin: file.origin, line: lineOf(offset) }),
  };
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
