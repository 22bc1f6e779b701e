import { existsSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { namesIn } from "../project.ts";
import { appendEvent, coordPath, prepareCoord, readRecord } from "./state.ts";

/** An agent at work in a checkout. */
export interface Peer {
  id: string;
  label: string;
  harness: string;
  runId?: string;
  /** When it joined. Claims from before then belong to an earlier turn of the same session. */
  since: number;
  /** It counts as gone from then on, unless a heartbeat moves this. */
  expires: number;
}

export type Identity = Omit<Peer, "since" | "expires">;

/** Registers a peer for `ttlMs`, or prolongs it. */
export function heartbeat(root: string, identity: Identity, ttlMs: number): void {
  const now = Date.now();
  const known = livePeer(root, identity.id);
  if (!known) prepareCoord(root);
  const peer: Peer = { ...identity, since: known?.since ?? now, expires: now + ttlMs };
  const draft = coordPath(root, "peers", `.${process.pid}`);
  writeFileSync(draft, JSON.stringify(peer));
  renameSync(draft, peerFile(root, peer.id));
  if (!known) appendEvent(root, { type: "join", peer: peer.id, runId: peer.runId });
}

/** This also frees the peer's claims, since only a live peer holds any. */
export function leave(root: string, { id, runId }: Pick<Peer, "id" | "runId">): void {
  if (!existsSync(peerFile(root, id))) return;
  rmSync(peerFile(root, id), { force: true });
  appendEvent(root, { type: "leave", peer: id, runId });
}

export function livePeer(root: string, id: string): Peer | undefined {
  const peer = readRecord<Peer>(peerFile(root, id));
  return peer && peer.expires > Date.now() ? peer : undefined;
}

export function livePeers(root: string): Peer[] {
  return allPeers(root).filter((peer) => peer.expires > Date.now());
}

/** For a run whose engine was killed before it could sign its agents out. */
export function removePeersOf(root: string, runId: string): void {
  for (const peer of allPeers(root)) if (peer.runId === runId) leave(root, peer);
}

export function describePeer({ label, harness, runId }: Identity): string {
  return runId ? `the ${harness} agent "${label}" of workflow run ${runId}` : label;
}

function allPeers(root: string): Peer[] {
  return namesIn(coordPath(root, "peers")).flatMap(
    (name) => readRecord<Peer>(coordPath(root, "peers", name)) ?? [],
  );
}

function peerFile(root: string, id: string): string {
  return coordPath(root, "peers", `${encodeURIComponent(id)}.json`);
}
