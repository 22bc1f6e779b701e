import { createHash } from "node:crypto";
import * as z from "zod";

export const digestSchema = z
  .string()
  .max(71)
  .regex(/^sha256:[0-9a-f]{64}$/, "must be sha256: and 64 hex digits");

export function digestOf(...chunks: (Uint8Array | string)[]): string {
  const hash = createHash("sha256");
  for (const chunk of chunks) hash.update(chunk);
  return `sha256:${hash.digest("hex")}`;
}

export function hexOf(digest: string): string {
  return digest.slice("sha256:".length);
}

export function shortDigest(digest: string): string {
  return hexOf(digest).slice(0, 12);
}
