import { isShared } from "../bundle/paths.ts";
import type { BundleFile } from "../bundle/tar.ts";
import { digestOf, hexOf } from "../digest.ts";
import { onceForEach } from "../once-for-each.ts";

interface PartFiles {
  name: string;
  files: BundleFile[];
}

/** What `cache_fingerprint` in cache.sh prints for an intact copy of these parts. */
export function fingerprintOf(parts: PartFiles[]): string {
  const lines = parts.filter((part) => isShared(part.name)).flatMap(linesOf);
  return digestOf(Buffer.concat(lines.sort(Buffer.compare)));
}

/** Most parts are the same objects from one revision to the next. */
const linesOf = onceForEach(({ files }: PartFiles) =>
  files.flatMap(({ path, data, executable }) => [
    Buffer.from(`${hexOf(digestOf(data))}  ./${path}\n`),
    ...(executable ? [Buffer.from(`./${path}\n`)] : []),
  ]),
);
