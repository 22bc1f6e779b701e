import * as z from "zod";
import { MiB } from "../bundle/limits.ts";

/** For all of a leaf's inputs together, and again for its outputs. */
export const FILE_LIMITS = { bytes: 16 * MiB, count: 2000 };
const MAX_PATH_BYTES = 512;
const MAX_NAMED = 10;

/** Says why a path cannot be that of an input or an output, or nothing if it can. */
export function filePathProblem(path: string): string | undefined {
  const segments = path.split("/");
  if (segments.some((segment) => ["", ".", ".."].includes(segment))) {
    return "is not a plain path inside the working directory";
  }
  if (/[\p{Cc}\p{Cs}\\]/u.test(path)) return "has a control character or a backslash";
  // Git runs what it finds there. macOS ignores case and some invisible characters in a name.
  if (segments.some((segment) => /^\.git$/i.test(segment.replace(/\p{Cf}/gu, "")))) {
    return "is in .git";
  }
  const isLong = segments.some((segment) => Buffer.byteLength(segment) > 255);
  return isLong || Buffer.byteLength(path) > MAX_PATH_BYTES ? "is too long" : undefined;
}

/** The folders above a path, outermost first. */
export function foldersAbove(path: string): string[] {
  return Array.from(path.matchAll(/\//g), ({ index }) => path.slice(0, index));
}

/** For a message. */
export function nameSome(items: string[], separator = ", "): string {
  const rest = items.length - MAX_NAMED;
  return [...items.slice(0, MAX_NAMED), ...(rest > 0 ? [`and ${rest} more`] : [])].join(separator);
}

/** A file on its way to a leaf or from one. */
export const leafFileSchema = z.strictObject({
  /** From the working directory. */
  path: z.string(),
  base64: z.base64(),
  executable: z.boolean().optional(),
});

export type LeafFile = z.infer<typeof leafFileSchema>;

export const inputsSchema = z
  .array(leafFileSchema)
  .max(FILE_LIMITS.count)
  .superRefine((files, context) => {
    const bytes = files.reduce((sum, { base64 }) => sum + Buffer.byteLength(base64, "base64"), 0);
    if (bytes > FILE_LIMITS.bytes) context.addIssue("must have at most 16 MiB in all");
    const problem = inputPathsProblem(files.map(({ path }) => path));
    if (problem) context.addIssue(problem);
  });

/** Says why files cannot have these paths in a working directory, or nothing if they can. */
export function inputPathsProblem(paths: string[]): string | undefined {
  const taken = new Set(paths.flatMap(foldersAbove));
  for (const path of paths) {
    const name = JSON.stringify(path);
    const problem = filePathProblem(path);
    if (problem) return `${name} ${problem}`;
    if (/^\.claude(\/|$)/.test(path)) return `${name} is in .claude, where the bundle's files go`;
    if (taken.has(path)) return `${name} is the path of two inputs`;
    taken.add(path);
  }
  return undefined;
}

/** `./out/` is `out`, and the working directory itself is the empty string. */
export function plainGlob(glob: string): string {
  return glob
    .split("/")
    .filter((segment) => segment !== "" && segment !== ".")
    .join("/");
}

const globSchema = z
  .string()
  .min(1)
  .max(MAX_PATH_BYTES)
  .refine(
    (glob) => !/^~?\//.test(glob) && !filePathProblem(plainGlob(glob) || "*"),
    "must be a path or a glob inside the leaf's working directory, such as report.md or out/*.csv",
  );

export const outputsSchema = z.array(globSchema).max(100);
