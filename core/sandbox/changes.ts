import { LIMITS, MiB } from "../bundle/limits.ts";
import { onceForEach } from "../once-for-each.ts";
import { type Copy, type CopyFile, type CopyPart, identityOf } from "./copy.ts";

/** What turns a linked copy of one revision into another. */
export interface Changes {
  /** The paths to delete first. Unpacking over a linked file could change it in the base too. */
  stale: string[];
  /** The parts that differ, by name. */
  parts: Map<string, ChangedPart>;
  sentFiles: number;
  /** Whether the files to send are few enough to go uncompressed, as a part of the command. */
  isSmall: boolean;
  /** The disk space that the new copy adds, with its spare. */
  diskBytes: number;
}

export interface ChangedPart {
  part: CopyPart;
  /** The files to send. */
  fresh: CopyFile[];
  /** The base's part, if the other files stay linked to that. */
  keptFrom?: CopyPart;
}

const BLOCK_BYTES = 4096;
/** A part that would keep less than this is sent as it is stored, which spares unpacking it here. */
const WORTH_KEEPING_BYTES = 64 * 1024;
/** Files that are cut from their parts wait in memory. The largest file fits, with some others. */
const MAX_CUT_BYTES = LIMITS.fileBytes + 8 * MiB;
const SMALL_BYTES = 48 * 1024;
const HEADER_BYTES = 1024;

export function changesFrom(base: Copy | undefined, copy: Copy): Changes {
  return changesTo(copy)(base ?? NO_BASE);
}

const NO_BASE: Pick<Copy, "parts"> = { parts: new Map() };

/** Every pod of a pool asks the same, several times. */
const changesTo = onceForEach((copy: Copy) =>
  onceForEach((base: Pick<Copy, "parts">) => compareCopies(base, copy)),
);

/** Like `changesFrom`, which keeps its answer as long as both copies live. This keeps nothing. */
export function compareCopies({ parts: base }: Pick<Copy, "parts">, copy: Copy): Changes {
  const differing = [...copy.parts].flatMap(([name, part]) => {
    const old = base.get(name);
    if (old?.hash === part.hash) return [];
    return [{ name, part, old, fresh: old ? without(part.files, old.files) : part.files }];
  });
  const edited = differing.flatMap(({ fresh }) => fresh);
  const isSmall = edited.reduce((sum, { size }) => sum + size + HEADER_BYTES, 0) <= SMALL_BYTES;
  const parts = new Map<string, ChangedPart>();
  let room = MAX_CUT_BYTES;
  for (const { name, part, old, fresh } of differing) {
    const freshBytes = diskBytesOf(fresh);
    const isWorthKeeping = isSmall || diskBytesOf(part.files) - freshBytes >= WORTH_KEEPING_BYTES;
    const keeps = old && isWorthKeeping && freshBytes <= room;
    if (keeps) room -= freshBytes;
    parts.set(name, keeps ? { part, fresh, keptFrom: old } : { part, fresh: part.files });
  }
  const stale = [...base].flatMap(([name, old]) => {
    const changed = parts.get(name);
    if (changed?.keptFrom) return without(old.files, changed.part.files).map(({ path }) => path);
    return changed || !copy.parts.has(name) ? [name] : [];
  });
  const sent = [...parts.values()].flatMap(({ fresh }) => fresh);
  // Folders cannot be linked.
  const diskBytes = diskBytesOf(sent) + 2 * copy.folders * BLOCK_BYTES;
  return { stale, parts, sentFiles: sent.length, isSmall, diskBytes };
}

function without(files: CopyFile[], others: CopyFile[]): CopyFile[] {
  const known = new Set(others.map(identityOf));
  return files.filter((file) => !known.has(identityOf(file)));
}

function diskBytesOf(files: CopyFile[]): number {
  return files.reduce((sum, { size }) => sum + Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES, 0);
}
