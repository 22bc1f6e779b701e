import { MiB } from "../../core/bundle/limits.ts";
import { foldersAbove } from "../../core/leaf/files.ts";
import type { LeafCallOptions } from "../../core/sandbox/leaf-shell.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { bytesIn, type Entry, readTar, writeTar } from "./archive.ts";

// The calls to core/sandbox/files.sh. Paths are from the working directory.

const MAX_LISTING_BYTES = 32 * MiB;
const TOO_LARGE = 3;
const TIMEOUT_MS = 120_000;

/** The pod answers, and cannot do this with the files. */
export class FilesError extends Error {}

/** Gives those of the paths that no new file can have. */
export async function takenPaths(workspace: Workspace, paths: string[]): Promise<Set<string>> {
  const output = await call(workspace, ["files_taken", ...paths.map(dotted)]);
  return new Set(output.toString().split("\n").slice(0, -1).map(undotted));
}

/** Git is told to ignore the paths in `hidden`. */
export async function writeEntries(workspace: Workspace, entries: Entry[], hidden: string[] = []) {
  const patterns = hidden.map((path) => `/${path.replace(/[[\]*? ]/g, "\\$&")}`);
  await call(workspace, ["files_unpack", ...patterns], { input: [writeTar(entries)] });
}

/** Gives all but the folders at or below the paths, without git's files and the bundle's. */
export async function listBelow(workspace: Workspace, paths: string[]): Promise<string[]> {
  const argv = ["files_list", String(MAX_LISTING_BYTES), ...paths.map(dotted)];
  const output = await call(workspace, argv);
  if (output.length === MAX_LISTING_BYTES) throw new FilesError("there are too many to list");
  const listed = new Set(output.toString().split("\0").slice(0, -1).map(undotted));
  return [...listed].filter((path) => !isBundles(workspace, path)).sort();
}

/** Has an entry for each path that is a file, or a link to one. */
export async function sizesOf(workspace: Workspace, paths: string[]): Promise<Map<string, number>> {
  if (paths.length === 0) return new Map();
  const output = await call(workspace, ["files_sizes", ...paths.map(dotted)]);
  const lines = [...output.toString().matchAll(/(\d+) \.\/([^\n]*)\n/g)];
  return new Map(lines.map(([, size, path = ""]) => [path, Number(size)]));
}

/** Reads files, through links too. Whatever else a pod sends is dropped. */
export async function readFiles(workspace: Workspace, paths: string[], maxBytes: number) {
  if (paths.length === 0) return [];
  const wanted = new Set(paths);
  // A file's headers and padding, and the padding of the whole.
  const overhead = paths.length * 4096 + MiB;
  const entries = await readEntries(workspace, "-chf", paths, maxBytes + overhead);
  return entries.filter(({ path, type }) => type === "File" && wanted.has(path));
}

/** Reads the whole working directory, without the bundle's files. */
export async function readEverything(workspace: Workspace, maxBytes: number): Promise<Entry[]> {
  const entries = await readEntries(workspace, "-cf", [""], maxBytes);
  return entries.filter(({ path }) => !isBundles(workspace, path));
}

async function readEntries(workspace: Workspace, flags: string, paths: string[], maxBytes: number) {
  const argv = ["files_pack", String(maxBytes), flags, ...paths.map(dotted)];
  const entries = readTar(await call(workspace, argv, { maxOutputBytes: maxBytes }));
  // A hard link takes almost no room in the tar, and all of its file's here.
  if (bytesIn(entries) > maxBytes) throw tooLarge(maxBytes);
  return entries;
}

function tooLarge(maxBytes: number): FilesError {
  return new FilesError(`they are over ${Math.floor(maxBytes / MiB)} MiB`);
}

function isBundles({ overlaid }: Workspace, path: string): boolean {
  return [...foldersAbove(path), path].some((each) => overlaid.has(each));
}

async function call(workspace: Workspace, [name = "", ...args]: string[], more?: LeafCallOptions) {
  const options = { timeoutMs: TIMEOUT_MS, maxOutputBytes: MAX_LISTING_BYTES, ...more };
  const { exitCode, output } = await workspace.call([name, workspace.dir, ...args], options);
  if (exitCode === 0) return output;
  if (exitCode !== TOO_LARGE) throw new FilesError(output.toString().trim());
  throw tooLarge(options.maxOutputBytes);
}

function dotted(path: string): string {
  return path ? `./${path}` : ".";
}

function undotted(path: string): string {
  return path.slice("./".length);
}
