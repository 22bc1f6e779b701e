import { archiveOf } from "../../core/bundle/gzip.ts";
import { type BuildOptions, buildBundle } from "../build-bundle.ts";
import { writeAtomically, writeLockfile } from "../lockfile-io.ts";
import type { Outcome } from "../output/print.ts";
import { table } from "../output/style.ts";
import { summaryJson, summaryRows } from "../output/summary.ts";

export async function build(options: BuildOptions & { out?: string }): Promise<Outcome> {
  const built = buildBundle(options);
  if (options.out) writeAtomically(options.out, await archiveOf(built.bundle));
  const rows = summaryRows(
    built,
    writeLockfile(built.lockfilePath, built.lockfile, built.previousLockfile),
  );
  if (options.out) rows.push(["archive", options.out]);
  return { json: summaryJson(built), text: table(rows) };
}
