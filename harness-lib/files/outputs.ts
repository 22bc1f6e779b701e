import { posix } from "node:path";
import { MiB } from "../../core/bundle/limits.ts";
import { PromoteError } from "../../core/error.ts";
import { formatBytes } from "../../core/format-bytes.ts";
import { FILE_LIMITS, filePathProblem, nameSome, plainGlob } from "../../core/leaf/files.ts";
import { MASK } from "../workspace/mask.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { bytesIn, type Entry } from "./archive.ts";
import { FilesError, listBelow, readFiles, sizesOf } from "./pod.ts";

const LARGE_BYTES = 2 * MiB;

export interface Outputs {
  /** Each is exact. */
  files: Entry[];
  /** Says what was asked for and is not in `files`, if anything. */
  incomplete?: PromoteError;
}

/** Gives the files that match, as far as they fit the limits and show no secret. */
export async function collectOutputs(
  workspace: Workspace,
  globs: string[],
  beforeLarge?: () => Promise<void> | undefined,
): Promise<Outputs> {
  const faults: string[] = [];
  let files: Entry[] = [];
  try {
    const matched = await findMatches(workspace, globs, faults);
    const { paths, bytes } = await thoseThatFit(workspace, matched, faults);
    if (bytes > LARGE_BYTES) await beforeLarge?.();
    files = screen(workspace, await readWhole(workspace, paths), faults);
  } catch (error) {
    if (!(error instanceof FilesError)) throw error;
    faults.push(`the files cannot be read: ${error.message}`);
  }
  if (faults.length === 0) return { files };
  const message = `Not every output was kept: ${nameSome(faults, "; ")}.`;
  return { files, incomplete: new PromoteError("output_failed", message) };
}

async function findMatches(workspace: Workspace, globs: string[], faults: string[]) {
  const listed = await listBelow(workspace, [...new Set(globs.map(plainGlob).map(fixedStart))]);
  const matched = new Set<string>();
  for (const glob of globs) {
    const paths = listed.filter(matcherFor(plainGlob(glob)));
    if (paths.length === 0) faults.push(`no file matches ${glob}`);
    for (const path of paths) matched.add(path);
  }
  if (matched.size > FILE_LIMITS.count) {
    faults.push(`${matched.size} files match, and the limit is ${FILE_LIMITS.count}`);
  }
  return [...matched]
    .sort()
    .slice(0, FILE_LIMITS.count)
    .filter((path) => {
      const problem = filePathProblem(path);
      if (problem) faults.push(`${JSON.stringify(path)} ${problem}`);
      return !problem;
    });
}

/** The folders at the start of a glob that have no wildcard, or all of it if it has none. */
function fixedStart(glob: string): string {
  return glob.replace(/(^|\/)[^/]*[*?[{(].*/s, "");
}

/** A plain path names a file, or all that is in a folder. */
function matcherFor(glob: string): (path: string) => boolean {
  const start = fixedStart(glob);
  // `matchesGlob` compiles the glob for each path, and a checkout may have very many.
  const end = /[\w.-]*$/.exec(glob)?.[0] ?? "";
  return (path) =>
    glob === "" ||
    `${path}/`.startsWith(`${glob}/`) ||
    (path.startsWith(start) && path.endsWith(end) && posix.matchesGlob(path, glob));
}

/** The smallest come first, so that one large file costs no other its place. */
async function thoseThatFit(workspace: Workspace, paths: string[], faults: string[]) {
  const sizes = await sizesOf(workspace, paths);
  const fitting = new Set<string>();
  let room = FILE_LIMITS.bytes;
  for (const [path, size] of [...sizes].sort(([, a], [, b]) => a - b)) {
    room -= size;
    if (room >= 0) fitting.add(path);
    else faults.push(`${path} (${formatBytes(size)}) takes them over the limit of 16 MiB`);
  }
  for (const path of paths) if (!sizes.has(path)) faults.push(`${path} is not a regular file`);
  const bytes = [...fitting].reduce((sum, path) => sum + (sizes.get(path) ?? 0), 0);
  return { paths: paths.filter((path) => fitting.has(path)), bytes };
}

async function readWhole(workspace: Workspace, paths: string[]): Promise<Entry[]> {
  const files = await readFiles(workspace, paths, FILE_LIMITS.bytes);
  if (files.length === paths.length && bytesIn(files) <= FILE_LIMITS.bytes) return files;
  throw new FilesError("they changed meanwhile");
}

/** As with a patch, a file is exact or absent, and never masked. */
function screen({ secrets, hasMasked }: Workspace, files: Entry[], faults: string[]): Entry[] {
  return files.filter(({ path, data }) => {
    const variable = secrets.foundIn(path) ?? secrets.foundInBytes(data);
    const hasMask = hasMasked && data.includes(MASK);
    if (variable) faults.push(`${path} would show the value of ${variable}`);
    else if (hasMask) faults.push(`${path} has ${MASK} for a value`);
    return !variable && !hasMask;
  });
}
