import { readFileSync, type Stats } from "node:fs";
import { reading } from "./disk.ts";

/** The coarsest file system keeps times to 2 s, so a second edit within that can leave them as they are. */
const SETTLED_MS = 3000;

const stamps = new WeakMap<Buffer, string>();

/**
 * A file's content. While that is what an earlier call gave, it is the same object, so what was
 * worked out about it still holds. A file that had settled and has not been touched is not read.
 */
export function readBytes(path: string, stats: Stats, earlier?: Buffer): Buffer {
  // Unlike mtime, ctime cannot be set back.
  const stamp = [path, stats.ino, stats.size, stats.mtimeMs, stats.ctimeMs].join();
  if (earlier && stamps.get(earlier) === stamp) return earlier;
  const isSettled = Date.now() - Math.max(stats.mtimeMs, stats.ctimeMs) > SETTLED_MS;
  const read = reading(path, () => readFileSync(path));
  const data = earlier?.equals(read) ? earlier : read;
  if (isSettled) stamps.set(data, stamp);
  return data;
}
