import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import pLimit from "p-limit";
import { EntrySplitter, inflateStream, type Piece } from "../bundle/part-stream.ts";
import { TAR_END } from "../bundle/tar.ts";
import { PromoteError } from "../error.ts";
import { onceForEach } from "../once-for-each.ts";
import type { ChangedPart, Changes } from "./changes.ts";
import type { Input, Streamed } from "./channel.ts";

/** A part as it is stored, which can go to a pod untouched. It must have verified. */
export interface GzippedPart {
  name: string;
  gzipped: Streamed;
}

/** An edit of every skill would otherwise have them all inflated at once. */
const cutting = pLimit(4);

/** The gzip members that hold the files to send. */
export const archiveOfChanges = sharedAmongPods(async (changes, stored): Promise<Input[]> => {
  const members = changedAmong(stored, changes).map(({ whole, changed }) =>
    changed.keptFrom ? cutting(() => deflate(cut(whole, changed))) : [whole.gzipped],
  );
  return (await Promise.all(members)).flat();
});

/** For changes that are small: the files to send, as a format from which printf makes their tar. */
export const inlineArchiveOf = sharedAmongPods(async (changes, stored) => {
  const chunks: Buffer[] = [];
  for (const { whole, changed } of changedAmong(stored, changes)) {
    for await (const chunk of cut(whole, changed)) chunks.push(chunk);
  }
  const text = Buffer.concat([...chunks, TAR_END]).toString("latin1");
  return text.replace(/[^\n -~]|[%\\']/g, (character, at: number) => {
    // An escape ends after three digits, or at anything that is not one.
    const digits = /\d/.test(text.charAt(at + 1)) ? 3 : 1;
    return `\\${character.charCodeAt(0).toString(8).padStart(digits, "0")}`;
  });
});

/** The pods of a pool all need the same. It is kept for as long as the read of the parts is. */
function sharedAmongPods<T>(make: (changes: Changes, stored: GzippedPart[]) => Promise<T>) {
  const madeFrom = onceForEach((_: GzippedPart[]) => new Map<Changes, Promise<T>>());
  return (changes: Changes, stored: GzippedPart[]): Promise<T> => {
    const made = madeFrom(stored);
    const archive =
      made.get(changes) ??
      make(changes, stored).catch((error) => {
        made.delete(changes);
        throw error;
      });
    made.set(changes, archive);
    return archive;
  };
}

function changedAmong(stored: GzippedPart[], { parts }: Changes) {
  return stored.flatMap((whole) => {
    const changed = parts.get(whole.name);
    return changed?.fresh.length ? [{ whole, changed }] : [];
  });
}

/** The tar entries of a part's fresh files. */
async function* cut({ name, gzipped }: GzippedPart, { part, fresh }: ChangedPart) {
  const paths = new Set(fresh.map(({ path }) => path));
  const splitter = new EntrySplitter();
  let found = 0;
  const select = (pieces: Iterable<Piece>) => {
    const wanted = [...pieces].filter(({ entry }) => paths.has(entry.path));
    found += wanted.filter(({ kind }) => kind === "header").length;
    return Buffer.concat(wanted.map(({ bytes }) => bytes));
  };
  for await (const raw of inflateStream(gzipped.chunks(), part.size)) {
    yield select(splitter.push(raw));
    // The part has verified, so the rest of it need not be read.
    if (found === paths.size && !paths.has(splitter.openPath ?? "")) return;
  }
  yield select(splitter.end());
  if (found < paths.size) throw new PromoteError("CacheWriteFailed", `${name} lacks a file.`);
}

async function deflate(raw: AsyncIterable<Buffer>): Promise<Buffer[]> {
  const gzip = createGzip({ level: 1, chunkSize: 64 * 1024 });
  const [chunks] = await Promise.all([gzip.toArray(), pipeline(raw, gzip)]);
  return chunks;
}
