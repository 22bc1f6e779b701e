import { buildBundle } from "../build-bundle.ts";
import type { BuildOptions } from "../build-options.ts";
import { refuseDrift, refuseWarnings } from "../gates.ts";
import { writeLockfile } from "../lockfile-io.ts";
import type { Outcome } from "../output/print.ts";
import { table } from "../output/style.ts";
import { summaryJson, summaryRows } from "../output/summary.ts";

interface Options extends BuildOptions {
  out?: string;
  check?: boolean;
  verbose?: boolean;
}

export async function build(options: Options): Promise<Outcome> {
  const { out, check, verbose } = options;
  const built = buildBundle(options);
  if (check) refuseDrift(built, { withOptions: true });
  refuseWarnings(built);
  if (out) await (await import("../write-archive.ts")).writeArchive(out, built.bundle);
  const lockfileState = check
    ? "up to date"
    : writeLockfile(built.locations.lockfile, built.lockfile, built.previousLockfile);
  const rows = summaryRows(built, { lockfileState, verbose });
  if (out) rows.push(["archive", out]);
  return { json: summaryJson(built), text: table(rows) };
}
