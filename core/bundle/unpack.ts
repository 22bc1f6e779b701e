import { mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { digestOf, shortDigest } from "../digest.ts";
import { messageOf, PromoteError } from "../error.ts";
import type { StoredBundle } from "../store/read.ts";
import { parseManifest, parsePart } from "./parse.ts";
import { type BundleFile, decodeEntries, TAR_END } from "./tar.ts";

/** Writes a whole bundle, with its manifest.json, to a folder that is absent or empty. */
export async function unpackBundle(bundle: StoredBundle, destination: string): Promise<void> {
  const files = verifiedFiles(bundle);
  await fillFolder(destination, (stage) => writeFiles(stage, files));
}

/** The folder is complete or untouched: `fill` works beside it, and it appears with one rename. */
export async function fillFolder<T>(
  destination: string,
  fill: (stage: string) => Promise<T>,
): Promise<T> {
  const target = resolve(destination);
  let stage: string | undefined;
  try {
    await mkdir(dirname(target), { recursive: true });
    // Only its owner can enter this folder, which suits one that holds memory.
    stage = await mkdtemp(join(dirname(target), `.${basename(target).slice(0, 40)}.`));
    const result = await fill(stage);
    await rename(stage, target).catch((error) => {
      if (!["ENOTEMPTY", "EEXIST", "ENOTDIR"].includes(error.code)) throw error;
      throw new PromoteError("destination_exists", `${destination} exists, and is not empty.`);
    });
    return result;
  } catch (error) {
    if (stage) await rm(stage, { recursive: true, force: true });
    if (error instanceof PromoteError) throw error;
    throw new PromoteError("unwritable_file", `Cannot write ${destination}: ${messageOf(error)}`);
  }
}

function verifiedFiles({ digest, head, parts }: StoredBundle): BundleFile[] {
  if (digestOf(head, ...parts.map((part) => part.raw), TAR_END) !== digest) {
    throw new PromoteError("BlobCorrupt", `These files do not hash to ${shortDigest(digest)}.`);
  }
  // Throws unless the first part holds manifest.json alone.
  parseManifest(head);
  return [...decodeEntries(head), ...parts.flatMap((part) => parsePart(part.name, part.raw))];
}

async function writeFiles(root: string, files: BundleFile[]): Promise<void> {
  for (const folder of new Set(files.map((file) => dirname(file.path)))) {
    await mkdir(join(root, folder), { recursive: true });
  }
  for (const { path, data, executable } of files) {
    // Where the file system ignores case, two names may be one file: fail, and lose neither.
    await writeFile(join(root, path), data, { flag: "wx", mode: executable ? 0o755 : 0o644 });
  }
}
