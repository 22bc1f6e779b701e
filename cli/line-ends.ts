import { comparePaths, partOf } from "../core/bundle/paths.ts";
import { encodeEntries } from "../core/bundle/tar.ts";
import { digestOf } from "../core/digest.ts";
import type { Lockfile } from "../core/lockfile.ts";
import type { Built } from "./build-bundle.ts";
import type { Change } from "./changes.ts";
import type { SourceFile } from "./resolve/collector.ts";

/**
 * Those of the changes that git's `autocrlf` explains: with LF throughout, or with CRLF, the skill
 * or the part has the hash that the lockfile has.
 */
export function changesOfLineEnds(changes: Change[], committed: Lockfile, built: Built): Change[] {
  const filesByPart = new Map<string, SourceFile[]>();
  for (const file of built.configuration.files.toSorted((a, b) => comparePaths(a.path, b.path))) {
    const files = filesByPart.get(partOf(file.path)) ?? [];
    filesByPart.set(partOf(file.path), files);
    files.push(file);
  }
  return changes.filter(({ change, kind, name }) => {
    if (change !== "changed" || (kind !== "skill" && kind !== "part")) return false;
    const isNamed = (row: { name: string }) => row.name === name;
    const skill = kind === "skill" ? built.bundle.manifest.skills.find(isNamed) : undefined;
    const expected = (skill ? committed.skills : committed.parts)?.find(isNamed)?.hash;
    const files = filesByPart.get(skill ? partOf(skill.path) : name) ?? [];
    const hashWith = (lineEnd: string) =>
      digestOf(encodeEntries(files.map((file) => withLineEnds(file, lineEnd))));
    return ["\n", "\r\n"].some((lineEnd) => hashWith(lineEnd) === expected);
  });
}

/** Git leaves alone a binary file, and it never sees a personal one. */
function withLineEnds(file: SourceFile, lineEnd: string): SourceFile {
  if (file.personal || file.data.includes(0)) return file;
  const text = file.data.toString("latin1").replace(/\r?\n/g, lineEnd);
  return { ...file, data: Buffer.from(text, "latin1") };
}
