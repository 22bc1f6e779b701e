import { createHash, type Hash } from "node:crypto";
import { LIMITS } from "../bundle/limits.ts";
import type { PartRef } from "../bundle/manifest.ts";
import { checkPartPaths } from "../bundle/parse.ts";
import { EntrySplitter, InflateError, inflateStream, type Piece } from "../bundle/part-stream.ts";
import { type EntryHeader, refuse } from "../bundle/tar.ts";
import { digestOf } from "../digest.ts";
import type { Store } from "./keys.ts";
import { corruptPart } from "./read.ts";
import { readSlices } from "./read-slices.ts";
import type { Slices } from "./slices.ts";

export interface ScannedFile extends EntryHeader {
  hash: string;
  /** Only of a file that the caller asked to keep. */
  data?: Buffer;
}

export interface ScannedPart extends PartRef {
  files: ScannedFile[];
  slices: Slices;
}

/** What the callbacks are given has verified only once the scan has returned. */
export interface ScanOptions {
  keep?(path: string): boolean;
  onRaw?(chunk: Buffer): void;
  onSlice?(hash: string, slice: Buffer): void;
}

/** Verifies a stored part against its hash and the format, in memory that does not grow with it. */
export async function scanPart(
  store: Store,
  ref: PartRef,
  { keep, onRaw, onSlice }: ScanOptions = {},
): Promise<ScannedPart> {
  const slices: Slices = { hashes: [], bytes: 0 };
  async function* stored() {
    for await (const slice of readSlices(store, ref)) {
      const hash = digestOf(slice);
      slices.hashes.push(hash);
      slices.bytes += slice.length;
      onSlice?.(hash, slice);
      yield slice;
    }
  }
  const hash = createHash("sha256");
  const lister = new FileLister(ref.size, keep);
  let size = 0;
  try {
    for await (const chunk of inflateStream(stored(), ref.size)) {
      hash.update(chunk);
      size += chunk.length;
      lister.push(chunk);
      onRaw?.(chunk);
    }
  } catch (error) {
    throw error instanceof InflateError ? corruptPart(store, ref) : error;
  }
  if (`sha256:${hash.digest("hex")}` !== ref.hash) throw corruptPart(store, ref);
  if (size !== ref.size) refuse(`its manifest gives the wrong size for ${ref.name}`);
  const files = lister.end();
  const paths = files.map(({ path }) => path);
  checkPartPaths(ref.name, paths);
  return { ...ref, files, slices };
}

class FileLister {
  readonly #splitter = new EntrySplitter();
  readonly #files: ScannedFile[] = [];
  readonly #partBytes: number;
  readonly #keep: ScanOptions["keep"];
  #open?: { entry: EntryHeader; hash: Hash; data?: Buffer; filled: number };
  #refusal?: unknown;

  constructor(partBytes: number, keep: ScanOptions["keep"]) {
    this.#partBytes = partBytes;
    this.#keep = keep;
  }

  /** A refusal waits for the end: if the hash is wrong too, the part is corrupt, which a push mends. */
  push(chunk: Buffer): void {
    if (this.#refusal) return;
    try {
      for (const piece of this.#splitter.push(chunk)) this.#take(piece);
    } catch (error) {
      this.#refusal = error;
    }
  }

  end(): ScannedFile[] {
    if (this.#refusal) throw this.#refusal;
    for (const piece of this.#splitter.end()) this.#take(piece);
    this.#closeFile();
    return this.#files;
  }

  #take({ entry, kind, bytes }: Piece): void {
    if (kind === "header") this.#openFile(entry);
    if (kind !== "data" || !this.#open) return;
    const { hash, data, filled } = this.#open;
    hash.update(bytes);
    data?.set(bytes, filled);
    this.#open.filled += bytes.length;
  }

  #openFile(entry: EntryHeader): void {
    this.#closeFile();
    if (this.#files.length === LIMITS.files) refuse("it has more than 50,000 files");
    if (entry.size > this.#partBytes) refuse(`${entry.path} is larger than its part`);
    const data = this.#keep?.(entry.path) ? Buffer.alloc(entry.size) : undefined;
    this.#open = { entry, hash: createHash("sha256"), data, filled: 0 };
  }

  #closeFile(): void {
    if (!this.#open) return;
    const { entry, hash, data } = this.#open;
    this.#files.push({ ...entry, hash: `sha256:${hash.digest("hex")}`, data });
  }
}
