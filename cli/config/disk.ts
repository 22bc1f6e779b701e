import {
  type Dirent,
  readdirSync,
  readFileSync,
  realpathSync,
  type Stats,
  statSync,
} from "node:fs";
import { dirname, relative, sep } from "node:path";
import * as z from "zod";
import { messageOf, PromoteError } from "../../core/error.ts";

/** The paths that some work looked at, present or not, and the folders that it listed. */
export interface Footprint {
  paths: Set<string>;
  listed: Set<string>;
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
  const text = statOf(path) ? readText(path).trim() : "";
  if (!text) return undefined;
  const parse = () => {
    const { data, error } = schema.safeParse(parseJson(text));
    if (error) throw new Error(z.prettifyError(error));
    return data;
  };
  return reading(path, parse, "Fix the file. JSON allows no comment and no trailing comma.");
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's message can quote the file, and settings may hold credentials.
    const position = /at position \d+/.exec(messageOf(error))?.[0];
    throw new Error(["it is not valid JSON", position].filter(Boolean).join(" "));
  }
}

export function reading<T>(path: string, read: () => T, hint?: string): T {
  try {
    return read();
  } catch (error) {
    throw new PromoteError("unreadable_file", `Cannot read ${path}: ${messageOf(error)}`, { hint });
  }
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
