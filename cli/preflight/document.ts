import type { SourceFile } from "../config/collector.ts";
import { type Block, blocksOf, lineFinder } from "./markdown.ts";

/** A file as the checks read it, decoded and cut up once for them all. */
export interface Document {
  file: SourceFile;
  /** One character for each byte: quick to make and to search, and every pattern is ASCII. */
  text: string;
  isBinary: boolean;
  /** Empty unless it is Markdown. */
  blocks: Block[];
  /** The fields that place a finding. */
  at(offset: number): { origin: string; line: number };
}

export function documentOf(file: SourceFile): Document {
  const text = file.data.toString("latin1");
  const isBinary = file.data.subarray(0, 8000).includes(0);
  const blocks = !isBinary && file.path.endsWith(".md") ? blocksOf(text) : [];
  const lineOf = lineFinder(text);
  return {
    file,
    text,
    isBinary,
    blocks,
    at: (offset) => ({ origin: file.origin, line: lineOf(offset) }),
  };
}

/** A piece of a document's text, as its author wrote it. */
export function decoded(piece: string): string {
  return Buffer.from(piece, "latin1").toString().normalize();
}

export function isUtf16(text: string): boolean {
  return text.startsWith("\xff\xfe") || text.startsWith("\xfe\xff");
}
