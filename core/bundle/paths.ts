import { LIMITS } from "./limits.ts";

export const MANIFEST_PATH = "manifest.json";

/** Folders that are copied to the pods' shared cache. */
const SHARED_ROOTS = ["skills", "plugins", "prompts", "agents", "files"];
/** Folders that only a leaf of this bundle may see. The manifest names their files, so it is too. */
const PRIVATE_ROOTS = ["context", "prompt", "memory"];
/** The eval cases. A leaf that could read its graders could satisfy them, so no leaf gets these. */
export const EVALS_ROOT = "evals";
const ROOTS = [...SHARED_ROOTS, ...PRIVATE_ROOTS, EVALS_ROOT];

/** Says why a path cannot be in a bundle, or nothing if it can. */
export function pathProblem(path: string): string | undefined {
  const segments = path.split("/");
  const root = segments[0] ?? "";
  if (segments.length < 2 || !ROOTS.includes(root)) {
    return "is outside the bundle's folders";
  }
  if (segments.some((segment) => segment === "" || segment === "." || segment === "..")) {
    return "has an empty, . or .. segment";
  }
  // Pods list files line by line, sha256sum escapes a backslash, and Windows reads it as a slash.
  if (/[\p{Cc}\p{Cs}\\]/u.test(path)) return "has a control character or a backslash";
  if (
    Buffer.byteLength(path) > LIMITS.pathBytes ||
    segments.some((segment) => Buffer.byteLength(segment) > 255)
  ) {
    return "is too long";
  }
  return undefined;
}

/**
 * The part that holds a path. Parts are disjoint subtrees, each named by its root, so that a pod
 * can link or replace one with a single command.
 */
export function partOf(path: string): string {
  const segments = path.split("/");
  let depth = 1;
  if (segments[0] === "skills" || segments[0] === EVALS_ROOT) depth = 2;
  if (segments[0] === "plugins") depth = segments[2] === "skills" ? 4 : 3;
  return segments.slice(0, depth).join("/");
}

export function isShared(path: string): boolean {
  return SHARED_ROOTS.includes(path.split("/", 1)[0] ?? "");
}

/** A bundle holds only files, so an empty one of this name stands for its folder. */
export const FOLDER_MARK = ".promote-folder";

export function isEvalPath(path: string): boolean {
  return path.startsWith(`${EVALS_ROOT}/`);
}

/**
 * The order of a bundle: by UTF-16 code unit, which no locale affects, with `/` lowest. That puts a
 * folder's files together, straight after where a file of the folder's name would be.
 */
export function comparePaths(a: string, b: string): number {
  const left = a.replaceAll("/", "\0");
  const right = b.replaceAll("/", "\0");
  return left < right ? -1 : Number(left > right);
}

/** Says why `path` cannot come straight after `previous`, or nothing if it can. */
export function orderProblem(previous: string | undefined, path: string): string | undefined {
  if (previous === undefined) return undefined;
  if (previous === path) return "appears twice";
  if (path.startsWith(`${previous}/`)) return `lies under the file ${previous}`;
  return comparePaths(previous, path) > 0 ? "is out of order" : undefined;
}
