import { createHash } from "node:crypto";
import type { FileSource } from "../../core/bundle/pack.ts";
import type { BundleFile } from "../../core/bundle/tar.ts";
import { digestOf } from "../../core/digest.ts";
import { remembered } from "../preflight/result-cache.ts";
import { DiskFile } from "./disk-file.ts";

// A build's files are on disk, or are made in memory, as a rewritten settings file is. These take
// either kind, and load no file that they need not.

/** Small enough to stay in the processor's cache between the read and the hash. */
const scratch = Buffer.allocUnsafeSlow(256 * 1024);

export const FILE_SOURCE: FileSource = {
  sizeOf,
  piecesOf,
  remember(subject, files, measure) {
    const members = files.map((file) => `${file.path}\0${file.executable}\0${hashOf(file)}\0`);
    return remembered(`${subject} ${digestOf(members.join(""))}`, measure);
  },
};

export function hashOf(file: { data: Buffer }): string {
  return file instanceof DiskFile ? file.hash : digestOf(file.data);
}

export function sizeOf(file: BundleFile): number {
  return file instanceof DiskFile ? file.size : file.data.length;
}

export function bytesOf(file: { data: Buffer }): Buffer {
  return file instanceof DiskFile ? file.peek() : file.data;
}

/** The hash of texts and of files' bytes, one after the other. */
export function digestOfAll(contents: (string | BundleFile)[]): string {
  const members = contents.map((each) =>
    typeof each === "string" ? digestOf(each) : hashOf(each),
  );
  return remembered(`contents ${digestOf(members.join(""))}`, () => {
    const hash = createHash("sha256");
    for (const each of contents) {
      for (const piece of typeof each === "string" ? [each] : piecesOf(each, true))
        hash.update(piece);
    }
    return `sha256:${hash.digest("hex")}`;
  });
}

function piecesOf(file: BundleFile, isBorrowed: boolean): Iterable<Buffer> {
  return file instanceof DiskFile ? file.pieces(isBorrowed ? scratch : undefined) : [file.data];
}
