import type { Redis } from "ioredis";
import { hexOf } from "../digest.ts";
import { fromStore } from "./redis.ts";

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

/** Carries the digest of a bundle that a harness has found to be lost. */
export function lossChannel({ prefix }: Store): string {
  return `${prefix}:loss:v1`;
}

/** Keeps a bundle that no resource names yet from being dropped for room. The value is a `Hold`. */
export function holdKey({ prefix }: Store, digest: string): string {
  return `${prefix}:bundle:v1:hold:${hexOf(digest)}`;
}

/** What pushes and the operator share to keep bundles within their budget. See reserve.ts. */
export function budgetKeys({ prefix }: Store) {
  const base = `${prefix}:bundle:v1:budget`;
  return {
    /** The operator's last count, as a `Usage`. */
    usage: `${base}:usage`,
    /** The bytes that all pushes have ever reserved. It only grows. */
    reserved: `${base}:reserved`,
    lock: `${base}:lock`,
    /** What `promote doctor` writes. */
    probe: `${base}:probe`,
    /** A channel that carries each `RoomRequest`. */
    requests: `${base}:requests`,
    /** Exists once the operator has done what it can for that request. */
    answer: (id: string) => `${base}:answer:${id}`,
  };
}

/** The keys that match a pattern. One that comes or goes meanwhile may be missed. */
export async function scanKeys({ redis }: Store, pattern: string): Promise<string[]> {
  const pages = await fromStore(redis.scanStream({ match: pattern, count: 1000 }).toArray());
  return [...new Set<string>(pages.flat())];
}
