import { posix } from "node:path";
import type { PartRef } from "../bundle/manifest.ts";
import { isShared } from "../bundle/paths.ts";
import type { EntryHeader } from "../bundle/tar.ts";
import { digestOf, hexOf } from "../digest.ts";

/** What a pod's copy of a bundle consists of. Small enough to keep for every revision. */
export interface Copy {
  digest: string;
  /** What `cache_fingerprints` in cache.sh prints while the copy is intact. */
  fingerprint: string;
  files: number;
  folders: number;
  bytes: number;
  /** Each shared part, by name. */
  parts: Map<string, CopyPart>;
}

export interface CopyPart {
  hash: string;
  size: number;
  files: CopyFile[];
}

export interface CopyFile {
  path: string;
  size: number;
  /** Its share of what the fingerprint hashes, with one character for each byte. */
  lines: string[];
}

/** A part without its content. */
export interface PartListing extends PartRef {
  files: CopyFile[];
}

export function describeCopy(digest: string, listings: PartListing[]): Copy {
  const parts = listings.filter((part) => isShared(part.name));
  const files = parts.flatMap((part) => part.files);
  const lines = files.flatMap((file) => file.lines).sort();
  return {
    digest,
    fingerprint: digestOf(Buffer.from(lines.join(""), "latin1")),
    files: files.length,
    folders: countFolders(files),
    bytes: parts.reduce((sum, part) => sum + part.size, 0),
    parts: new Map(parts.map(({ name, hash, size, files }) => [name, { hash, size, files }])),
  };
}

/** Two files are the same in path, content and mode if they have the same identity. */
export function identityOf(file: CopyFile): string {
  return file.lines.join("");
}

export function listFile({
  path,
  size,
  executable,
  hash,
}: EntryHeader & { hash: string }): CopyFile {
  // As bytes, lines sort as they do in the pod.
  const line = Buffer.from(`./${path}\n`).toString("latin1");
  const lines = [`${hexOf(hash)}  ${line}`, ...(executable ? [line] : [])];
  return { path, size, lines };
}

function countFolders(files: CopyFile[]): number {
  const folders = new Set(["."]);
  for (const { path } of files) {
    for (let at = posix.dirname(path); !folders.has(at); at = posix.dirname(at)) folders.add(at);
  }
  return folders.size;
}
