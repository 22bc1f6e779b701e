import { resolve } from "node:path";
import { LIMITS } from "../core/bundle/limits.ts";
import { type Bundle, packBundle } from "../core/bundle/pack.ts";
import { comparePaths, partOf } from "../core/bundle/paths.ts";
import { PromoteError } from "../core/error.ts";
import {
  describeAdditions,
  describeBundle,
  LOCKFILE_VERSION,
  type LockedOptions,
  type Lockfile,
} from "../core/lockfile.ts";
import { PI_VERSION, SANDBOX_IMAGE, VERSION } from "../core/versions.ts";
import { type BuildOptions, settleOptions } from "./build-options.ts";
import { readLockfile } from "./lockfile-io.ts";
import { resolveEntry } from "./preflight/entry.ts";
import { readInventory } from "./preflight/inventory.ts";
import { preflight } from "./preflight/preflight.ts";
import { missingPrograms, type Programs } from "./preflight/programs.ts";
import { continueFrom, openResultCache, type ResultCache } from "./preflight/result-cache.ts";
import { broughtPrograms } from "./resolve/components/collect.ts";
import { FILE_SOURCE } from "./resolve/file-source.ts";
import type { Warning } from "./resolve/findings.ts";
import { type Locations, locate } from "./resolve/locations.ts";
import { Pins } from "./resolve/pins/pins.ts";
import { type Configuration, resolveConfiguration } from "./resolve/resolve.ts";

export interface Built {
  bundle: Bundle;
  configuration: Configuration;
  locations: Locations;
  lockfile: Lockfile;
  previousLockfile: Lockfile | undefined;
  programs: Programs;
  poolNeeds: Configuration["poolNeeds"];
  /** Saved once the warnings are found, which a push does while it waits. */
  results: ResultCache;
  /** Found on first use. Unless the build is strict they block nothing, so a push uploads first. */
  readonly warnings: Warning[];
}

/**
 * Resolves, checks and packs the configuration. It prints and sends nothing, and writes only its
 * cache. It scans and hashes only what differs from the `earlier` build, or else from the cache.
 */
export function buildBundle(given: BuildOptions, env = process.env, earlier?: Built): Built {
  const locations = locate(given.project, env);
  const previousLockfile = readLockfile(locations.lockfile);
  const options = settleOptions(given, previousLockfile?.options, locations);
  const inventory = readInventory(
    options.inventory && resolve(locations.projectRoot, options.inventory),
  );
  const results = earlier ? continueFrom(earlier.results.used) : openResultCache(locations, env);
  const guess = (earlier?.lockfile ?? previousLockfile)?.runtime ? "claude" : "pi";
  using pins = new Pins(locations, env, previousLockfile?.plugins, given.updatePlugin);
  const configuration = resolveConfiguration(
    locations,
    options,
    earlier?.configuration.files,
    guess,
    pins,
  );
  pins.refuseUnknownUpdates();
  const { findWarnings, programs } = preflight(configuration, options, locations);
  for (const name of broughtPrograms(configuration.files.map(({ path }) => path)))
    if (configuration.contents.claude) programs.delete(name);
  refuseEmpty(configuration, locations);
  const entry =
    options.entry === undefined ? undefined : resolveEntry(configuration, options.entry);
  const bundle = packBundle({ ...configuration.contents, entry }, configuration.files, FILE_SOURCE);
  let warnings: Warning[] | undefined;
  return {
    bundle,
    configuration,
    locations,
    lockfile: lock(bundle, { ...options, entry }, configuration, programs),
    previousLockfile,
    programs,
    poolNeeds: configuration.poolNeeds,
    results,
    get warnings() {
      if (warnings) return warnings;
      warnings = [...findWarnings(), ...missingPrograms(programs, inventory)];
      results.save();
      return warnings;
    },
  };
}

function refuseEmpty({ files, dropped }: Configuration, locations: Locations): void {
  if (files.length > 0) return;
  const reasons = [...new Set(dropped.map(({ reason }) => reason))].join(", ");
  const message = `There is nothing to promote in ${locations.configDir} or ${locations.projectRoot}`;
  throw new PromoteError(
    "empty_configuration",
    reasons ? `${message}: all stays behind (${reasons}).` : `${message}.`,
  );
}

function lock(
  { digest, manifest }: Bundle,
  options: LockedOptions,
  { dropped, files, pinned }: Configuration,
  programs: Programs,
): Lockfile {
  const skillParts = new Set(manifest.skills.map(({ path }) => partOf(path)));
  // Debris comes and goes as skills run, and would change a committed file each time.
  const listed = dropped.filter((row) => !row.private && row.reason !== "local_debris");
  const rows = new Map(listed.map(({ name, reason }) => [`${name} ${reason}`, { name, reason }]));
  const lockfile = {
    lockfileVersion: LOCKFILE_VERSION,
    digest,
    options,
    builtWith: { harness: VERSION, pi: PI_VERSION },
    sandboxImage: SANDBOX_IMAGE,
    binaries: [...programs.keys()].sort(),
    ...describeBundle(manifest),
    ...describeAdditions(manifest, files),
    plugins: pinned.length > 0 ? pinned.map(({ pin }) => pin) : undefined,
    parts: manifest.parts
      .filter(({ name }) => !skillParts.has(name))
      .map(({ name, hash }) => ({ name, hash })),
    personalFiles: files.filter((file) => file.personal).length || undefined,
    deniedPrivately: dropped.filter((row) => row.private).length || undefined,
    dropped: [...rows].sort(([a], [b]) => comparePaths(a, b)).map(([, row]) => row),
  };
  if (Buffer.byteLength(JSON.stringify(lockfile)) > LIMITS.lockfileBytes) {
    throw new PromoteError("limit_exceeded", "The lockfile passes its limit of 1 MiB.", {
      hint: "Split the configuration into several bundles, or keep fewer skills and memory files.",
    });
  }
  return lockfile;
}
