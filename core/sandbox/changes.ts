import { deflatePart, inflatePart } from "../bundle/gzip.ts";
import { decodeEntries, encodeEntries } from "../bundle/tar.ts";
import { onceForEach } from "../once-for-each.ts";
import { type Copy, type CopyFile, type CopyPart, identityOf } from "./copy.ts";

/** A part as it is stored, which can go to a pod untouched. */
export interface GzippedPart {
  name: string;
  gzipped: Buffer;
}

/** What turns a linked copy of one revision into another. */
export interface Changes {
  /** The paths to delete first. Unpacking over a linked file could change it in the base too. */
  stale: string[];
  /** The parts that differ, by name. */
  parts: Map<string, ChangedPart>;
  sentFiles: number;
  /** The disk space that the new copy adds, with its spare. */
  diskBytes: number;
}

interface ChangedPart {
  part: CopyPart;
  /** The files to send. */
  fresh: CopyFile[];
  /** The hash of the base's part, if the other files stay linked to that. */
  keptFrom?: string;
}

const BLOCK_BYTES = 4096;
/** A part that would keep less than this is sent as it is stored, which spares unpacking it here. */
const WORTH_KEEPING_BYTES = 64 * 1024;

export function changesFrom(base: Copy | undefined, copy: Copy): Changes {
  const parts = new Map<string, ChangedPart>();
  for (const [name, part] of copy.parts) {
    const old = base?.parts.get(name);
    if (old?.hash !== part.hash) parts.set(name, changeOf(old, part));
  }
  const stale = [...(base?.parts ?? [])].flatMap(([name, old]) => {
    const changed = parts.get(name);
    if (changed?.keptFrom) return without(old.files, changed.part.files).map(({ path }) => path);
    return changed || !copy.parts.has(name) ? [name] : [];
  });
  const sent = [...parts.values()].flatMap(({ fresh }) => fresh);
  // Folders cannot be linked.
  const diskBytes = diskBytesOf(sent) + 2 * copy.folders * BLOCK_BYTES;
  return { stale, parts, sentFiles: sent.length, diskBytes };
}

function changeOf(old: CopyPart | undefined, part: CopyPart): ChangedPart {
  const fresh = old ? without(part.files, old.files) : part.files;
  const keptBytes = diskBytesOf(part.files) - diskBytesOf(fresh);
  return keptBytes >= WORTH_KEEPING_BYTES
    ? { part, fresh, keptFrom: old?.hash }
    : { part, fresh: part.files };
}

/** The gzip members that hold the files to send. `stored` must have been verified. */
export function archiveOfChanges({ parts }: Changes, stored: GzippedPart[]): Promise<Buffer[]> {
  const members = stored.flatMap((whole) => {
    const changed = parts.get(whole.name);
    if (!changed) return [];
    if (!changed.keptFrom) return [Promise.resolve(whole.gzipped)];
    const excerpts = excerptsOf(whole);
    const excerpt = excerpts.get(changed.keptFrom) ?? cutExcerpt(whole, changed);
    excerpts.set(changed.keptFrom, excerpt);
    return [excerpt];
  });
  return Promise.all(members);
}

/** By the hash of the part that the pod has. The pods of a pool all need the same one. */
const excerptsOf = onceForEach((_: GzippedPart) => new Map<string, Promise<Buffer>>());

async function cutExcerpt({ name, gzipped }: GzippedPart, { part, fresh }: ChangedPart) {
  const raw = await inflatePart(gzipped, part.size);
  if (!raw) throw new Error(`The verified part ${name} does not inflate.`);
  const paths = new Set(fresh.map(({ path }) => path));
  return deflatePart(encodeEntries(decodeEntries(raw).filter(({ path }) => paths.has(path))));
}

function without(files: CopyFile[], others: CopyFile[]): CopyFile[] {
  const known = new Set(others.map(identityOf));
  return files.filter((file) => !known.has(identityOf(file)));
}

function diskBytesOf(files: CopyFile[]): number {
  return files.reduce((sum, { size }) => sum + Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES, 0);
}
