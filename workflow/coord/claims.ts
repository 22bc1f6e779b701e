import { createHash } from "node:crypto";
import { linkSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hasCode, namesIn } from "../project.ts";
import { livePeer, type Peer } from "./peers.ts";
import { appendEvent, coordPath, readRecord } from "./state.ts";

/** A claim ends this long after its holder last wrote the file. */
export const CLAIM_TTL_MS = 10 * 60_000;

interface Claim {
  /** From the root of the checkout. */
  path: string;
  peer: string;
  at: number;
  expires: number;
}

export interface Held extends Claim {
  holder: Peer;
}

/**
 * Claims a path for a live peer, or gives the claim that stands in the way.
 *
 * A path has a folder of numbered claims, of which the highest counts. Taking, renewing and taking
 * over all mean creating the next number, which only one process can do. Deleting an expired claim
 * instead would let a slow process delete the fresh one that replaced it.
 */
export function claim(root: string, path: string, peer: string): Held | undefined {
  const dir = claimDir(root, path);
  mkdirSync(dir, { recursive: true });
  for (;;) {
    const { number, held } = readLatest(root, dir);
    if (held && held.peer !== peer) {
      appendEvent(root, { type: "deny", peer, path, holder: held.peer });
      return held;
    }
    const at = Date.now();
    if (!create(dir, number + 1, { path, peer, at, expires: at + CLAIM_TTL_MS })) continue;
    // A process that stalled may have filled a number that was since used and removed.
    if (latestNumber(dir) !== number + 1) continue;
    rmSync(join(dir, String(number)), { force: true });
    if (!held) appendEvent(root, { type: "claim", peer, path });
    return undefined;
  }
}

export function claimOn(root: string, path: string): Held | undefined {
  return readLatest(root, claimDir(root, path)).held;
}

export function liveClaims(root: string): Held[] {
  return namesIn(coordPath(root, "claims"))
    .flatMap((name) => readLatest(root, coordPath(root, "claims", name)).held ?? [])
    .sort((a, b) => a.path.localeCompare(b.path));
}

function readLatest(root: string, dir: string): { number: number; held?: Held } {
  const number = latestNumber(dir);
  const latest = readRecord<Claim>(join(dir, String(number)));
  // It was renewed between the listing and the read.
  if (!latest && latestNumber(dir) !== number) return readLatest(root, dir);
  if (!latest || latest.expires <= Date.now()) return { number };
  const holder = livePeer(root, latest.peer);
  return holder && holder.since <= latest.at ? { number, held: { ...latest, holder } } : { number };
}

function latestNumber(dir: string): number {
  return Math.max(0, ...namesIn(dir).map(Number).filter(Number.isInteger));
}

/** A link appears with its content, or fails because the name is taken. */
function create(dir: string, number: number, record: Claim): boolean {
  const draft = join(dir, `.${process.pid}-${Math.random()}`);
  writeFileSync(draft, JSON.stringify(record));
  try {
    linkSync(draft, join(dir, String(number)));
    return true;
  } catch (error) {
    if (hasCode(error, "EEXIST")) return false;
    throw error;
  } finally {
    rmSync(draft);
  }
}

function claimDir(root: string, path: string): string {
  return coordPath(root, "claims", createHash("sha256").update(path.normalize()).digest("hex"));
}
