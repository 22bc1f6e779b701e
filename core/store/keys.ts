import type { Redis } from "ioredis";
import { hexOf } from "../digest.ts";

/** One installation's share of a Redis. */
export interface Store {
  redis: Redis;
  prefix: string;
}

export const KEY_LIFETIME_SECONDS = 30 * 24 * 60 * 60;

// Everything that a pusher needs is under `<prefix>:bundle:`, which is what its ACL grants.

/** One gzipped part. */
export function partKey({ prefix }: Store, hash: string): string {
  return `${prefix}:bundle:v1:part:${hexOf(hash)}`;
}

/** The hash of a bundle's manifest part, which names all its other parts. */
export function indexKey({ prefix }: Store, digest: string): string {
  return `${prefix}:bundle:v1:index:${hexOf(digest)}`;
}

/** Carries the digest of each push. */
export function pushChannel({ prefix }: Store): string {
  return `${prefix}:bundle:v1:pushed`;
}
