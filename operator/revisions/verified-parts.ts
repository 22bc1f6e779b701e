import { LRUCache } from "lru-cache";
import { ENV_PATH } from "../../core/bundle/env.ts";
import { LIMITS, MiB } from "../../core/bundle/limits.ts";
import type { PartRef } from "../../core/bundle/manifest.ts";
import { inflateStream } from "../../core/bundle/part-stream.ts";
import type { GzippedPart } from "../../core/sandbox/archive.ts";
import { type CopyFile, identityOf, listFile, type PartListing } from "../../core/sandbox/copy.ts";
import type { Store } from "../../core/store/keys.ts";
import { scanPart } from "../../core/store/scan.ts";
import { hasSlices, SliceCache, type Slices } from "../../core/store/slices.ts";
import { Turns } from "./turns.ts";

export interface VerifiedPart extends PartListing, GzippedPart {
  /** The content of the bundle's file of variables, if this part has it. */
  env?: Buffer;
}

/** How recent the knowledge of a part's stored bytes must be. */
export interface Freshness {
  /** They must have been read since this time, by `Date.now()`. */
  since: number;
  /** When the caller asked, by `performance.now()`. Any read that began later will do. */
  askedAt: number;
  /** Redis's checksum of them now, if it has the command. Without it, no earlier read will do. */
  checksum: string | undefined;
}

interface Known {
  part: VerifiedPart;
  slices: Slices;
  lastRead?: { at: number; tick: number; checksum: string | undefined };
}

type OnRaw = (chunk: Buffer) => void;

const SLICE_CACHE_BYTES = 24 * MiB;

/** Remembers which stored parts have verified, so that revisions which share one share the work. */
export class VerifiedParts {
  readonly #store: Store;
  readonly #slices: SliceCache;
  readonly #known = new LRUCache<string, Known>({
    maxSize: 4 * LIMITS.files,
    sizeCalculation: ({ part }) => part.files.length + Math.ceil((part.env?.length ?? 0) / 256) + 4,
  });
  readonly #files = new LRUCache<string, CopyFile>({
    maxSize: 2 * LIMITS.files,
    sizeCalculation: () => 1,
  });
  readonly #turns = new Turns();

  constructor(store: Store) {
    this.#store = store;
    this.#slices = new SliceCache(store, SLICE_CACHE_BYTES);
  }

  /** Throws unless Redis holds the part, sound. `onRaw` gets all of its content, in order. */
  verify(ref: PartRef, freshness: Freshness, onRaw?: OnRaw): Promise<VerifiedPart> {
    // A manifest may give one hash another name or size, and is then not valid.
    const key = `${ref.hash} ${ref.size} ${ref.name}`;
    return this.#turns.take(key, async () => {
      const read = { at: Date.now(), tick: performance.now(), checksum: freshness.checksum };
      const known = this.#known.get(key);
      if (!known || !(await this.#isUnchanged(known, freshness, read))) {
        this.#known.delete(key);
        const scanned = Object.assign(await this.#scan(ref, onRaw), { lastRead: read });
        this.#known.set(key, scanned);
        return scanned.part;
      }
      const { part } = known;
      if (onRaw) for await (const raw of inflateStream(part.gzipped.chunks(), ref.size)) onRaw(raw);
      return part;
    });
  }

  async #isUnchanged(known: Known, freshness: Freshness, read: Known["lastRead"]) {
    if (isFresh(known, freshness)) return true;
    known.lastRead = undefined;
    if (!(await hasSlices(this.#store, known.part, known.slices))) return false;
    known.lastRead = read;
    return true;
  }

  async #scan(ref: PartRef, onRaw?: OnRaw): Promise<Known> {
    const { files, slices } = await scanPart(this.#store, ref, {
      keep: (path) => path === ENV_PATH,
      onSlice: (hash, slice) => this.#slices.add(hash, slice),
      onRaw,
    });
    const env = files.find(({ data }) => data)?.data;
    const listing = { ...ref, env, files: files.map((file) => this.#intern(listFile(file))) };
    return this.#remember(listing, slices);
  }

  #remember(listing: Omit<VerifiedPart, "gzipped">, slices: Slices): Known {
    const stored = this.#slices.stream(listing, slices);
    async function* chunks() {
      try {
        yield* stored.chunks();
      } catch (error) {
        // Whatever Redis's checksum says, the next verification has to read the part.
        known.lastRead = undefined;
        throw error;
      }
    }
    const known: Known = { part: { ...listing, gzipped: { ...stored, chunks } }, slices };
    return known;
  }

  /** Every revision's listing stays in memory, and most of its files are those of the one before. */
  #intern(file: CopyFile): CopyFile {
    const identity = identityOf(file);
    const known = this.#files.get(identity);
    if (!known) this.#files.set(identity, file);
    return known ?? file;
  }
}

/**
 * Redis's checksum is quick, and shows any accident. It is no proof against someone who makes bytes
 * to match it, so it only ever stands in for a read until the next interval.
 */
function isFresh({ lastRead }: Known, { since, askedAt, checksum }: Freshness): boolean {
  if (!lastRead) return false;
  if (lastRead.tick > askedAt) return true;
  return lastRead.at >= since && checksum !== undefined && checksum === lastRead.checksum;
}
