import {
  type Dirent,
  readdirSync,
  readFileSync,
  realpathSync,
  type Stats,
  statSync,
} from "node:fs";
import { dirname, relative, sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type * as z from "zod";
import { messageOf, PromoteError } from "../../core/error.ts";
import { readJsonFile } from "../../core/json-file.ts";

/** The paths that some work looked at, present or not, and the folders that it listed. */
export interface Footprint {
  paths: Set<string>;
  listed: Set<string>;
  /** Repeats a search that is too wide to watch, and says whether it now finds something else. */
  isOutdated?: () => boolean;
}

let footprint: Footprint | undefined;

/** Adds to `into` what synchronous `work` depends on, also if it throws. */
export function tracing<T>(into: Footprint, work: () => T): T {
  footprint = into;
  try {
    return work();
  } finally {
    footprint = undefined;
  }
}

/**
 * Makes a search that is too wide to watch. While tracing, it is not run again at every call: the
 * footprint's `isOutdated` runs it, and later calls with the same input get what that found.
 */
export function polled<Input, Found>(search: (input: Input) => Found): (input: Input) => Found {
  let last: { input: Input; found: Found } | undefined;
  return (input) => {
    if (!footprint) return search(input);
    if (!last || !isDeepStrictEqual(last.input, input)) last = { input, found: search(input) };
    const known = last;
    footprint.isOutdated = () => {
      const before = known.found;
      known.found = search(input);
      return !isDeepStrictEqual(known.found, before);
    };
    return known.found;
  };
}

/** Follows links. Gives nothing for what is absent, and for a link that is broken or loops. */
export function statOf(path: string): Stats | undefined {
  footprint?.paths.add(path);
  return reading(path, () => {
    try {
      return statSync(path, { throwIfNoEntry: false });
    } catch (error) {
      const { code = "" } = error as NodeJS.ErrnoException;
      if (/^(ELOOP|ENOTDIR|ENAMETOOLONG|ERR_INVALID_ARG_VALUE)$/.test(code)) return undefined;
      throw error;
    }
  });
}

export function realPathOf(path: string): string {
  const real = statOf(path) ? realpathSync.native(path) : path;
  footprint?.paths.add(real);
  return real;
}

/** A folder's entries, in an order that no file system or locale affects. None if it is absent. */
export function entriesOf(dir: string): Dirent[] {
  if (!statOf(dir)?.isDirectory()) return [];
  footprint?.listed.add(dir);
  const entries = reading(dir, () => readdirSync(dir, { withFileTypes: true }));
  return entries.sort((a, b) => (a.name.normalize() < b.name.normalize() ? -1 : 1));
}

export function readText(path: string): string {
  return reading(path, () => new TextDecoder().decode(readFileSync(path)));
}

/** Gives nothing for a file that is absent or blank. */
export function readJson<T>(path: string, schema: z.ZodType<T>): T | undefined {
  return statOf(path) && readJsonFile(path, schema).value;
}

export function reading<T>(path: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw unreadable(path, error);
  }
}

export function unreadable(path: string, cause: unknown): PromoteError {
  return new PromoteError("unreadable_file", `Cannot read ${path}: ${messageOf(cause)}`);
}

export function isWithin(root: string, path: string): boolean {
  return path === root || path.startsWith(root.endsWith(sep) ? root : root + sep);
}

/** A relative path as bundles and lockfiles spell it, on any system. */
export function portablePath(from: string, to: string): string {
  return relative(from, to).replaceAll(sep, "/").normalize();
}

/** A folder and every folder above it, nearest first. */
export function ancestorsOf(dir: string): string[] {
  return dirname(dir) === dir ? [dir] : [dir, ...ancestorsOf(dirname(dir))];
}
