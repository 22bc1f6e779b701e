import { createHash } from "node:crypto";
import { closeSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pMapIterable } from "p-map";
import { MiB } from "../bundle/limits.ts";
import type { PartRef } from "../bundle/manifest.ts";
import { EntrySplitter, type Piece } from "../bundle/part-stream.ts";
import { MANIFEST_PATH, pathProblem } from "../bundle/paths.ts";
import { type EntryHeader, refuse, TAR_END } from "../bundle/tar.ts";
import { fillFolder } from "../bundle/unpack.ts";
import type { Store } from "./keys.ts";
import { checkWhole, readHead, wrongIndex } from "./read.ts";
import { type ScannedPart, scanPart } from "./scan.ts";

const PARTS_AT_ONCE = 8;
/** A part up to this size is fetched ahead of its turn, and waits in memory. */
const SMALL_PART_BYTES = 8 * MiB;

/**
 * Like `unpackBundle`, straight from the store, in memory that does not grow with the bundle. The
 * folder appears only once all of it has verified. Gives the number of files, besides the manifest.
 */
export async function unpackStored(store: Store, digest: string, destination: string) {
  const { head, manifest } = await readHead(store, digest);
  return fillFolder(destination, async (stage) => {
    const hash = createHash("sha256");
    using writer = new TarWriter(stage);
    const take = (chunk: Buffer) => {
      hash.update(chunk);
      writer.push(chunk);
    };
    take(head);
    const parts = await scanInOrder(store, manifest.parts, take);
    if (`sha256:${hash.update(TAR_END).digest("hex")}` !== digest) throw wrongIndex(store, digest);
    const files = parts.flatMap((part) => part.files);
    checkWhole(manifest, files);
    writer.end();
    return files.length;
  });
}

async function scanInOrder(store: Store, refs: PartRef[], take: (chunk: Buffer) => void) {
  const fetchAhead = async (ref: PartRef) => {
    const chunks: Buffer[] = [];
    const onRaw = (chunk: Buffer) => chunks.push(chunk);
    const part = ref.size <= SMALL_PART_BYTES ? await scanPart(store, ref, { onRaw }) : undefined;
    return { ref, part, chunks };
  };
  const parts: ScannedPart[] = [];
  const fetched = pMapIterable(refs, fetchAhead, { concurrency: PARTS_AT_ONCE });
  for await (const { ref, part, chunks } of fetched) {
    for (const chunk of chunks) take(chunk);
    parts.push(part ?? (await scanPart(store, ref, { onRaw: take })));
  }
  return parts;
}

/** Writes the entries of a tar as its bytes arrive, which may be before they have verified. */
class TarWriter {
  readonly #root: string;
  readonly #splitter = new EntrySplitter();
  #folder?: string;
  #fd?: number;
  #failure?: unknown;

  constructor(root: string) {
    this.#root = root;
  }

  /** A failure waits for the end: if the bytes are corrupt, that is the cause to report. */
  push(chunk: Buffer): void {
    if (this.#failure) return;
    try {
      for (const piece of this.#splitter.push(chunk)) this.#write(piece);
    } catch (error) {
      this.#failure = error;
    }
  }

  end(): void {
    if (this.#failure) throw this.#failure;
    for (const piece of this.#splitter.end()) this.#write(piece);
  }

  [Symbol.dispose](): void {
    this.#closeFile();
  }

  #write({ entry, kind, bytes }: Piece): void {
    if (kind === "header") this.#openFile(entry);
    if (kind === "data" && this.#fd !== undefined) writeFileSync(this.#fd, bytes);
  }

  #openFile({ path, executable }: EntryHeader): void {
    this.#closeFile();
    const problem = path !== MANIFEST_PATH && pathProblem(path);
    if (problem) refuse(`${JSON.stringify(path)} ${problem}`);
    const target = join(this.#root, path);
    if (dirname(target) !== this.#folder) mkdirSync(dirname(target), { recursive: true });
    this.#folder = dirname(target);
    // Where the file system ignores case, two names may be one file: fail, and lose neither.
    this.#fd = openSync(target, "wx", executable ? 0o755 : 0o644);
  }

  #closeFile(): void {
    const fd = this.#fd;
    this.#fd = undefined;
    if (fd !== undefined) closeSync(fd);
  }
}
