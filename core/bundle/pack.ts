import { createHash } from "node:crypto";
import { PromoteError } from "../error.ts";
import { LIMITS } from "./limits.ts";
import { type Contents, type Manifest, manifestSchema } from "./manifest.ts";
import { comparePaths, MANIFEST_PATH, orderProblem, partOf, pathProblem } from "./paths.ts";
import { requirementsOf } from "./requirements.ts";
import { type BundleFile, encodeHeader, padding, TAR_END } from "./tar.ts";

export interface Part {
  name: string;
  hash: string;
  /** The length of its uncompressed tar entries. */
  size: number;
  /** Those entries, in pieces. Each call starts again. It throws if the bytes are no longer there. */
  read(): Iterable<Buffer> | AsyncIterable<Buffer>;
}

export interface Bundle {
  digest: string;
  manifest: Manifest;
  /** In order, the manifest's part first. */
  parts: [Part, ...Part[]];
}

/** The hash and the length of some bytes. */
export type Measure = Pick<Part, "hash" | "size">;

/** Where the packer gets the bytes of files, which need not all be in memory. */
export interface FileSource {
  sizeOf(file: BundleFile): number;
  /** With `isBorrowed`, the caller is done with each piece before it asks for the next. */
  piecesOf(file: BundleFile, isBorrowed: boolean): Iterable<Buffer>;
  /** Calls `measure`, unless it knows the answer for files of the same paths, modes and bytes. */
  remember(subject: "part" | "bundle", files: BundleFile[], measure: () => Measure): Measure;
}

const IN_MEMORY: FileSource = {
  sizeOf: (file) => file.data.length,
  piecesOf: (file) => [file.data],
  remember: (_subject, _files, measure) => measure(),
};

/** Packs files, in any order, into the canonical tar. No part is put together until it is read. */
export function packBundle(contents: Contents, files: BundleFile[], source = IN_MEMORY): Bundle {
  const groups = groupByPart(files);
  const body = [...groups].map(([name, members]) => packPart(name, members, source));
  const { manifest, file } = describe(contents, body);
  // The manifest holds the hash of every other part, so it alone decides the digest.
  const { hash: digest } = source.remember("bundle", [file], () =>
    measure(entriesOf([file, ...[...groups.values()].flat()], source, true), [TAR_END]),
  );
  return { digest, manifest, parts: [packPart(MANIFEST_PATH, [file], source), ...body] };
}

/** The length of a bundle's parts together, uncompressed. */
export function sizeOfBundle({ parts }: Bundle): number {
  return parts.reduce((sum, { size }) => sum + size, 0);
}

function groupByPart(files: BundleFile[]): Map<string, BundleFile[]> {
  const parts = new Map<string, BundleFile[]>();
  let previous: string | undefined;
  for (const file of files.toSorted((a, b) => comparePaths(a.path, b.path))) {
    const problem = pathProblem(file.path) ?? orderProblem(previous, file.path);
    if (problem) throw new PromoteError("unsafe_path", `${JSON.stringify(file.path)} ${problem}.`);
    previous = file.path;
    const name = partOf(file.path);
    const members = parts.get(name) ?? [];
    members.push(file);
    parts.set(name, members);
  }
  return parts;
}

function packPart(name: string, files: BundleFile[], source: FileSource): Part {
  const { hash, size } = source.remember("part", files, () =>
    measure(entriesOf(files, source, true)),
  );
  return { name, hash, size, read: () => entriesOf(files, source, false) };
}

function describe(contents: Contents, body: Part[]): { manifest: Manifest; file: BundleFile } {
  const requires = requirementsOf(contents);
  // Parsing puts the keys in the schema's order, so the caller's order cannot reach the digest.
  const manifest = manifestSchema.parse({
    ...contents,
    // A bundle that requires nothing keeps the digest that it had before there was format 2.
    ...(requires.length > 0 ? { formatVersion: 2, requires } : { formatVersion: 1 }),
    parts: body.map(({ name, hash, size }) => ({ name, hash, size })),
  });
  const data = Buffer.from(`${JSON.stringify(manifest, null, 2)}\n`);
  if (data.length > LIMITS.manifestBytes) {
    throw new PromoteError("limit_exceeded", "Names and descriptions pass their limit of 16 MiB.");
  }
  return { manifest, file: { path: MANIFEST_PATH, data, executable: false } };
}

function* entriesOf(files: BundleFile[], source: FileSource, isBorrowed: boolean) {
  for (const file of files) {
    const size = source.sizeOf(file);
    yield encodeHeader({ path: file.path, size, executable: file.executable });
    yield* source.piecesOf(file, isBorrowed);
    yield padding(size);
  }
}

function measure(...runs: Iterable<Buffer>[]): Measure {
  const hash = createHash("sha256");
  let size = 0;
  for (const run of runs) {
    for (const piece of run) {
      hash.update(piece);
      size += piece.length;
    }
  }
  return { hash: `sha256:${hash.digest("hex")}`, size };
}
