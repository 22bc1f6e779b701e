import { lstatSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf, PromoteError } from "../../core/error.ts";
import { filePathProblem, foldersAbove, type LeafFile, nameSome } from "../../core/leaf/files.ts";
import { shellQuote } from "../../core/shell-quote.ts";

export interface Destination {
  dir: string;
  /** Whether a file that differs may be replaced. */
  force?: boolean;
}

/**
 * Writes a leaf's outputs, and gives their paths. A sandbox chose the names, so all are checked
 * before the first is written.
 */
export function writeOutputs(sessionId: string, files: LeafFile[], to: Destination): string[] {
  const fetch = `promote leaves cp ${shellQuote(sessionId)}`;
  const hint = `The cluster still has them. \`${fetch} DIR\` writes them to another folder, and --force replaces files.`;
  try {
    const obstacles = files.flatMap((file) => obstacleTo(file, to) ?? []);
    if (obstacles.length > 0) {
      const message = `No output was written to ${to.dir}: ${nameSome([...new Set(obstacles)], "; ")}.`;
      throw new PromoteError("outputs_not_copied", message, { hint });
    }
    write(
      files.filter((file) => !isThere(file, to.dir)),
      to,
    );
    return files.map(({ path }) => join(to.dir, path));
  } catch (error) {
    if (error instanceof PromoteError) throw error;
    const message = `Cannot write the outputs to ${to.dir}: ${messageOf(error)}`;
    throw new PromoteError("unwritable_file", message, { hint });
  }
}

function obstacleTo(file: LeafFile, { dir, force }: Destination): string | undefined {
  const { path } = file;
  const problem = filePathProblem(path);
  if (problem) return `${JSON.stringify(path)} ${problem}`;
  const at = (each: string) => lstatSync(join(dir, each), { throwIfNoEntry: false });
  const blocked = foldersAbove(path).find((folder) => at(folder)?.isDirectory() === false);
  if (blocked) return `${blocked} is a link or a file, and not a folder`;
  const existing = at(path);
  if (existing && !existing.isFile()) return `${path} is a link or a folder`;
  return existing && !force && !isThere(file, dir) ? `${path} exists` : undefined;
}

function isThere({ path, base64 }: LeafFile, dir: string): boolean {
  const target = join(dir, path);
  const size = lstatSync(target, { throwIfNoEntry: false })?.size;
  if (size !== Buffer.byteLength(base64, "base64")) return false;
  return readFileSync(target).equals(Buffer.from(base64, "base64"));
}

/** Each file is made anew, so neither a hard link nor a disk that ignores case can redirect a write. */
function write(files: LeafFile[], { dir, force }: Destination): void {
  if (force) for (const { path } of files) rmSync(join(dir, path), { force: true });
  for (const { path, base64, executable } of files) {
    const target = join(dir, path);
    mkdirSync(dirname(target), { recursive: true });
    writeFileSync(target, Buffer.from(base64, "base64"), {
      flag: "wx",
      mode: executable ? 0o777 : 0o666,
    });
  }
}
