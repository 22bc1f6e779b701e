import { appendFileSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { hasCode, makeIgnoredDir } from "../project.ts";

// The hook loads this folder on every write, so it imports nothing but Node's own modules.

/** Where a checkout's peers, claims and events are. The format's version is in the path. */
export function coordPath(root: string, ...names: string[]): string {
  return join(root, ".promote", "coord", "v1", ...names);
}

export function prepareCoord(root: string): void {
  makeIgnoredDir(join(root, ".promote", "coord"));
  mkdirSync(coordPath(root, "peers"), { recursive: true });
}

export interface CoordEvent {
  type: "join" | "leave" | "claim" | "deny";
  peer: string;
  runId?: string;
  path?: string;
  holder?: string;
}

/** One write in append mode, so that lines of different processes never mix. */
export function appendEvent(root: string, event: CoordEvent): void {
  const line = JSON.stringify({ at: Date.now(), ...event });
  appendFileSync(coordPath(root, "events.jsonl"), `${line}\n`);
}

/** Another process may remove a record at any moment, and a power cut may leave it empty. */
export function readRecord<T>(file: string): T | undefined {
  try {
    return JSON.parse(readFileSync(file, "utf8"));
  } catch (error) {
    if (error instanceof SyntaxError || hasCode(error, "ENOENT")) return undefined;
    throw error;
  }
}
