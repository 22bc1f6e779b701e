import { digestOf } from "../digest.ts";
import { PromoteError } from "../error.ts";
import { LIMITS } from "./limits.ts";
import { type Contents, type Manifest, manifestSchema } from "./manifest.ts";
import { comparePaths, MANIFEST_PATH, orderProblem, partOf, pathProblem } from "./paths.ts";
import { requirementsOf } from "./requirements.ts";
import { type BundleFile, encodeEntries, TAR_END } from "./tar.ts";

export interface Part {
  name: string;
  hash: string;
  /** Uncompressed tar entries. */
  raw: Buffer;
}

export interface Bundle {
  digest: string;
  manifest: Manifest;
  /** In order, the manifest's part first. */
  parts: [Part, ...Part[]];
}

/** Packs files, in any order, into the canonical tar. Nothing is compressed until it is needed. */
export function packBundle(contents: Contents, files: BundleFile[]): Bundle {
  const body = [...groupByPart(files)].map(([name, members]) => packPart(name, members));
  const requires = requirementsOf(contents);
  // Parsing puts the keys in the schema's order, so the caller's order cannot reach the digest.
  const manifest = manifestSchema.parse({
    ...contents,
    // A bundle that requires nothing keeps the digest that it had before there was format 2.
    ...(requires.length > 0 ? { formatVersion: 2, requires } : { formatVersion: 1 }),
    parts: body.map(({ name, hash, raw }) => ({ name, hash, size: raw.length })),
  });
  const data = Buffer.from(`${JSON.stringify(manifest, null, 2)}\n`);
  if (data.length > LIMITS.manifestBytes) {
    throw new PromoteError("limit_exceeded", "Names and descriptions pass their limit of 16 MiB.");
  }
  const head = packPart(MANIFEST_PATH, [{ path: MANIFEST_PATH, data, executable: false }]);
  const digest = digestOf(head.raw, ...body.map((part) => part.raw), TAR_END);
  return { digest, manifest, parts: [head, ...body] };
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

/** By a part's first file. A rebuild passes the same objects for the files that did not change. */
const packed = new WeakMap<object, { files: BundleFile[]; part: Part }>();

function packPart(name: string, files: BundleFile[]): Part {
  const key = files[0] ?? files;
  const known = packed.get(key);
  if (known?.files.length === files.length && known.files.every((file, i) => file === files[i]))
    return known.part;
  const raw = encodeEntries(files);
  const part = { name, hash: digestOf(raw), raw };
  packed.set(key, { files, part });
  return part;
}
