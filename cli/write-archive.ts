import { mkdir, realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { archiveOf } from "../core/bundle/compress.ts";
import type { Bundle } from "../core/bundle/pack.ts";
import { messageOf, PromoteError } from "../core/error.ts";

/** Writes a bundle as a .tar.gz, a few parts at a time. The file is complete or untouched. */
export async function writeArchive(path: string, bundle: Bundle): Promise<void> {
  // A link stays a link, and a file that is replaced keeps its mode.
  const target = await realpath(path).catch(() => path);
  const mode = (await stat(target).catch(() => undefined))?.mode;
  const staged = `${target}.${process.pid}.tmp`;
  try {
    await mkdir(dirname(target), { recursive: true });
    await writeFile(staged, archiveOf(bundle), { flag: "wx", mode });
    await rename(staged, target);
  } catch (error) {
    await rm(staged, { force: true }).catch(() => {});
    if (error instanceof PromoteError) throw error;
    throw new PromoteError("unwritable_file", `Cannot write ${path}: ${messageOf(error)}`);
  }
}
