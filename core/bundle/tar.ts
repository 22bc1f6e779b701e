import { Header } from "tar/header";
import { Pax } from "tar/pax";
import { PromoteError } from "../error.ts";

export interface BundleFile {
  path: string;
  data: Buffer;
  executable: boolean;
}

const BLOCK = 512;

/** Ends a tar. It follows the last part, and is not itself stored. */
export const TAR_END = Buffer.alloc(2 * BLOCK);

/** Encodes files as canonical tar entries, without the end marker. */
export function encodeEntries(files: BundleFile[]): Buffer {
  return Buffer.concat(
    files.flatMap(({ path, data, executable }) => [
      encodeHeader({ path, size: data.length, executable }),
      data,
      padding(data.length),
    ]),
  );
}

/**
 * The inverse of `encodeEntries`. It accepts only bytes that `encodeEntries` could have written, so
 * the tar in a pod cannot find a link, an owner or a second path where this reader saw none.
 */
export function decodeEntries(tar: Buffer): BundleFile[] {
  const files: BundleFile[] = [];
  for (let start = 0; start < tar.length; ) {
    const { path, size, executable, dataStart } = decodeEntryHeader(tar, start);
    const end = dataStart + size + padding(size).length;
    if (end > tar.length || !padding(size).equals(tar.subarray(dataStart + size, end))) {
      refuseEntry(path);
    }
    files.push({ path, data: tar.subarray(dataStart, dataStart + size), executable });
    start = end;
  }
  return files;
}

/** What the header of an entry says. */
export interface EntryHeader {
  path: string;
  size: number;
  executable: boolean;
}

/** Reads the header that begins at `start`, and accepts only a canonical one of a regular file. */
export function decodeEntryHeader(tar: Buffer, start: number): EntryHeader & { dataStart: number } {
  const { header, path, dataStart } = decodeHeader(tar, start);
  if (header.type !== "File") refuse(`${JSON.stringify(path)} is not a regular file`);
  const entry = { path, size: header.size ?? 0, executable: header.mode === 0o755 };
  if (!encodeHeader(entry).equals(tar.subarray(start, dataStart))) refuseEntry(path);
  return { ...entry, dataStart };
}

export function refuseEntry(path: string): never {
  return refuse(`the entry ${JSON.stringify(path)} is truncated or not canonical`);
}

export function encodeHeader({ path, size, executable }: EntryHeader): Buffer {
  const block = Buffer.alloc(BLOCK);
  const needsPax = new Header({
    path,
    type: "File",
    mode: executable ? 0o755 : 0o644,
    size,
    uid: 0,
    gid: 0,
    mtime: new Date(0),
  }).encode(block);
  return needsPax ? Buffer.concat([new Pax({ path }).encode(), block]) : block;
}

function decodeHeader(tar: Buffer, start: number) {
  try {
    const first = new Header(tar, start);
    const firstEnd = start + BLOCK;
    if (first.type !== "ExtendedHeader") {
      return { header: first, path: first.path ?? "", dataStart: firstEnd };
    }
    const size = first.size ?? 0;
    const { path } = Pax.parse(tar.toString("utf8", firstEnd, firstEnd + size));
    const second = firstEnd + size + padding(size).length;
    return { header: new Header(tar, second), path: String(path), dataStart: second + BLOCK };
  } catch {
    return refuse(`there is no tar header at byte ${start} of a part`);
  }
}

export function padding(size: number): Buffer {
  return TAR_END.subarray(0, (BLOCK - (size % BLOCK)) % BLOCK);
}

export function refuse(problem: string): never {
  throw new PromoteError("BlobInvalid", `The bundle is not valid: ${problem}.`);
}
