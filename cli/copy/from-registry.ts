import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import type { Bundle } from "../../core/bundle/pack.ts";
import { parsePart } from "../../core/bundle/parse.ts";
import { isShared, partOf } from "../../core/bundle/paths.ts";
import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import {
  describeAdditions,
  describeBundle,
  LOCKFILE_VERSION,
  type Lockfile,
} from "../../core/lockfile.ts";
import { readArtifact } from "../../core/oci/artifact.ts";
import { fetchLockfile } from "../../core/oci/lockfile-artifact.ts";
import { completeDigest } from "../../core/resource/reference.ts";
import { SANDBOX_IMAGE } from "../../core/versions.ts";
import { withRepository } from "../registry/open.ts";
import type { CopyOptions } from "./options.ts";
import type { Original } from "./original.ts";
import { likelyPersonal } from "./personal.ts";

/** `reference` is the bundle's whole digest, or the tag that has it. */
export function fromRegistry(
  name: string,
  reference: string,
  options: CopyOptions,
): Promise<Original> {
  const digest = completeDigest([], reference.replace(/^bundle-/, ""));
  if (!digest) {
    throw new PromoteError(
      "usage",
      `A registry has no "${reference}": it knows bundles by their whole digest.`,
      {
        hint: "Give the lockfile's digest, or the tag bundle-HEX.",
      },
    );
  }
  return withRepository(name, { plainHttp: options.fromPlainHttp }, async (repository) => {
    const bundle = await readArtifact(repository, digest);
    const stored = await fetchLockfile(repository, digest);
    if (!stored && !options.name) {
      throw new PromoteError(
        "usage",
        `${name} has ${shortDigest(digest)} without its lockfile, which has its name.`,
        {
          hint: "Give --name.",
        },
      );
    }
    return {
      lockfile: stored ?? (await lockfileOf(bundle, options.name ?? "")),
      isLockfileMadeUp: !stored,
      source: { repository: name },
      origin: {},
      note: stored ? undefined : "the registry has no lockfile, so one was made from the bundle",
      read: async () => bundle,
    };
  });
}

/** For an artifact that another tool copied by its tag alone. How it was built is not known. */
async function lockfileOf({ digest, manifest, parts }: Bundle, name: string): Promise<Lockfile> {
  // The rest are skills, plugins and scripts, of which the manifest says enough.
  const privateParts = parts.slice(1).filter((part) => !isShared(part.name));
  const files = await Promise.all(
    privateParts.map(async (part) =>
      parsePart(part.name, await buffer(Readable.from(part.read()))),
    ),
  );
  const skillParts = new Set(manifest.skills.map(({ path }) => partOf(path)));
  return {
    lockfileVersion: LOCKFILE_VERSION,
    digest,
    options: { name, entry: manifest.entry },
    builtWith: { harness: "unknown", pi: "unknown" },
    sandboxImage: SANDBOX_IMAGE,
    binaries: [],
    ...describeBundle(manifest),
    ...describeAdditions(manifest, files.flat()),
    parts: manifest.parts
      .filter((part) => !skillParts.has(part.name))
      .map((part) => ({ name: part.name, hash: part.hash })),
    personalFiles: Object.values(likelyPersonal(manifest)).flat().length || undefined,
    dropped: [],
  };
}
