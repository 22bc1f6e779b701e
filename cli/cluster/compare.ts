import pMap from "p-map";
import { ENV_PATH } from "../../core/bundle/env.ts";
import type { Manifest, PartRef } from "../../core/bundle/manifest.ts";
import { partOf } from "../../core/bundle/paths.ts";
import { describeAdditions, describeBundle } from "../../core/lockfile.ts";
import type { Store } from "../../core/store/keys.ts";
import { readHead } from "../../core/store/read.ts";
import { scanPart } from "../../core/store/scan.ts";
import type { Built } from "../build-bundle.ts";
import { fileChanges, type ListedFile, lockfileChanges } from "../changes.ts";
import { hashOf } from "../resolve/file-source.ts";
import { openStored, type StoreOptions } from "./open-stored.ts";

const PARTS_AT_ONCE = 16;

/** One of the two bundles. */
interface Side {
  digest: string;
  manifest: Manifest;
  /** Only the file of variables needs its bytes. */
  filesOf(parts: PartRef[]): Promise<(ListedFile & { data?: Buffer })[]>;
}

export async function compareRevisions(from: string, to: string, options: StoreOptions) {
  using stored = await openStored([from, to], options);
  const [first, second] = stored.digests;
  const sides = await Promise.all([
    storedSide(stored.store, first),
    storedSide(stored.store, second),
  ]);
  return await compare(...sides);
}

export async function compareWithBuild(from: string, built: Built, options: StoreOptions) {
  using stored = await openStored([from], options);
  return await compare(await storedSide(stored.store, stored.digests[0]), builtSide(built));
}

/** Names each file that differs. A part with the same hash on both sides has none, and is not read. */
async function compare(before: Side, after: Side) {
  const [old, now] = await Promise.all([describe(before, after), describe(after, before)]);
  // A lockfile's parts are left out, since the files say more.
  const definitions = lockfileChanges(old.lockfile, now.lockfile).filter(
    ({ kind }) => kind !== "instructions" && kind !== "memory" && kind !== "file",
  );
  const changes = [...definitions, ...fileChanges(old.files, now.files)];
  return { from: before.digest, to: after.digest, changes };
}

async function describe({ manifest, filesOf }: Side, other: Side) {
  const shared = new Set(other.manifest.parts.map(({ hash }) => hash));
  const files = await filesOf(manifest.parts.filter(({ hash }) => !shared.has(hash)));
  const lockfile = {
    ...describeBundle(manifest),
    ...describeAdditions(manifest, files),
    options: { name: "", entry: manifest.entry },
  };
  return { files, lockfile };
}

async function storedSide(store: Store, digest: string): Promise<Side> {
  const { manifest } = await readHead(store, digest);
  const scan = (ref: PartRef) => scanPart(store, ref, { keep: (path) => path === ENV_PATH });
  const filesOf = async (refs: PartRef[]) =>
    (await pMap(refs, scan, { concurrency: PARTS_AT_ONCE })).flatMap(({ files }) => files);
  return { digest, manifest, filesOf };
}

function builtSide({ bundle: { digest, manifest }, configuration }: Built): Side {
  const filesOf = async (refs: PartRef[]) => {
    const names = new Set(refs.map(({ name }) => name));
    return configuration.files
      .filter(({ path }) => names.has(partOf(path)))
      .map((file) => ({
        path: file.path,
        executable: file.executable,
        hash: hashOf(file),
        data: file.path === ENV_PATH ? file.data : undefined,
      }));
  };
  return { digest, manifest, filesOf };
}
