import { isDeepStrictEqual } from "node:util";
import { digestOf } from "../../core/digest.ts";
import type { Document } from "./document.ts";
import { remembered } from "./result-cache.ts";
import { findSecrets } from "./secrets.ts";

/**
 * Caches what is parsed from a short text that is in memory, such as a file's frontmatter. The result
 * must depend on nothing but the document's content and path. It may quote the text, so none is kept
 * of a document in which the scan finds anything.
 */
export function cachedForEach<Value>(name: string, compute: (document: Document) => Value) {
  return (document: Document): Value =>
    remembered(
      `${name} ${digestOf(document.file.path, "\0", document.file.data)}`,
      () => compute(document),
      (value) => survivesJson(value) && findSecrets(document).length === 0,
    );
}

function survivesJson(value: unknown): boolean {
  try {
    return isDeepStrictEqual(JSON.parse(JSON.stringify(value)), value);
  } catch {
    return false;
  }
}
