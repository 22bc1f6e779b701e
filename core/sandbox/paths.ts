import { digestSchema } from "../digest.ts";

export const CACHE_ROOT = "/workspace/.sh-config";

/** A colon would break PATH. */
export function copyName(digest: string): string {
  return digest.replace(":", "-");
}

/** The digest that a name in the cache stands for, if any. */
export function digestOfCopy(name: string): string | undefined {
  return name.startsWith("sha256-")
    ? digestSchema.safeParse(name.replace("-", ":")).data
    : undefined;
}

export function cachePath(digest: string): string {
  return `${CACHE_ROOT}/${copyName(digest)}`;
}
