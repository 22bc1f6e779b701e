import { basename } from "node:path";
import { LIMITS } from "../core/bundle/limits.ts";
import { findEntry } from "../core/bundle/manifest.ts";
import { type Bundle, packBundle } from "../core/bundle/pack.ts";
import { PromoteError } from "../core/error.ts";
import {
  describeBundle,
  LOCKFILE_VERSION,
  type LockedOptions,
  type Lockfile,
  nameSchema,
} from "../core/lockfile.ts";
import { PI_VERSION, SANDBOX_IMAGE, VERSION } from "../core/versions.ts";
import { type Locations, locate } from "./config/locations.ts";
import { type Configuration, resolveConfiguration } from "./config/resolve.ts";
import { readLockfile } from "./lockfile-io.ts";
import { findSecrets } from "./preflight/secrets.ts";

export interface BuildOptions extends Partial<LockedOptions> {
  project?: string;
}

export interface Built {
  bundle: Bundle;
  configuration: Configuration;
  projectRoot: string;
  lockfile: Lockfile;
  lockfilePath: string;
  previousLockfile: Lockfile | undefined;
}

/** Resolves, checks and packs the configuration. It writes nothing and sends nothing. */
export function buildBundle(given: BuildOptions): Built {
  const locations = locate(given.project);
  const previousLockfile = readLockfile(locations.lockfile);
  const options = settleOptions(given, previousLockfile?.options, locations);
  const configuration = resolveConfiguration(locations);
  refuseEmpty(configuration, locations);
  refuseSecrets(configuration);
  const entry =
    options.entry === undefined ? undefined : resolveEntry(configuration, options.entry);
  const bundle = packBundle({ ...configuration.contents, entry }, configuration.files);
  const lockfile = lock(bundle, { ...options, entry }, configuration);
  const { projectRoot, lockfile: lockfilePath } = locations;
  return { bundle, configuration, projectRoot, lockfile, lockfilePath, previousLockfile };
}

/** An option that is not given keeps the value that the lockfile has. */
function settleOptions(
  given: BuildOptions,
  locked: LockedOptions | undefined,
  { projectRoot }: Locations,
) {
  const folder = basename(projectRoot).toLowerCase().normalize("NFD").replace(/\p{M}/gu, "");
  const fallback =
    folder
      .replace(/[^a-z0-9]+/g, "-")
      .slice(0, 63)
      .replace(/^-|-$/g, "") || "bundle";
  const options = {
    name: given.name ?? locked?.name ?? fallback,
    entry: given.entry ?? locked?.entry,
    pool: given.pool ?? locked?.pool,
  };
  for (const flag of ["name", "pool"] as const) {
    if (nameSchema.optional().safeParse(options[flag]).success) continue;
    throw new PromoteError(
      "usage",
      `--${flag} ${JSON.stringify(options[flag])} is not a valid name.`,
      {
        hint: "Use up to 63 lower-case letters, digits and dashes.",
      },
    );
  }
  return options;
}

function refuseEmpty({ files }: Configuration, { configDir, projectRoot }: Locations): void {
  if (files.length > 0) return;
  throw new PromoteError(
    "empty_configuration",
    `There is nothing to promote in ${configDir} or ${projectRoot}.`,
  );
}

function refuseSecrets({ files }: Configuration): void {
  const hits = findSecrets(files).map(
    ({ origin, line, kind }) => `\n  ${origin}:${line} holds ${kind}`,
  );
  if (hits.length > 0)
    throw new PromoteError("secret_found", `Nothing was written or sent:${hits.join("")}`);
}

function resolveEntry({ contents }: Configuration, name: string): string {
  const entry = findEntry(contents, name);
  if (entry) return entry.name;
  const some = [...contents.commands, ...contents.skills].slice(0, 8).map((known) => known.name);
  throw new PromoteError("unknown_entry", `There is no command or skill named "${name}".`, {
    hint:
      some.length > 0 ? `Pass --entry one that travels, such as: ${some.join(", ")}.` : undefined,
  });
}

function lock(bundle: Bundle, options: LockedOptions, { dropped }: Configuration): Lockfile {
  const lockfile = {
    lockfileVersion: LOCKFILE_VERSION,
    digest: bundle.digest,
    options,
    builtWith: { harness: VERSION, pi: PI_VERSION },
    sandboxImage: SANDBOX_IMAGE,
    binaries: [],
    ...describeBundle(bundle.manifest),
    dropped,
  };
  if (Buffer.byteLength(JSON.stringify(lockfile)) > LIMITS.lockfileBytes) {
    throw new PromoteError("limit_exceeded", "The lockfile passes its limit of 1 MiB.", {
      hint: "Split the configuration into several bundles, or keep fewer skills and memory files.",
    });
  }
  return lockfile;
}
