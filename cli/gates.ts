import { shortDigest } from "../core/digest.ts";
import { PromoteError } from "../core/error.ts";
import type { Lockfile } from "../core/lockfile.ts";
import type { Built } from "./build-bundle.ts";
import { lockfileChanges } from "./changes.ts";
import { changesOfLineEnds } from "./line-ends.ts";
import { count } from "./output/style.ts";
import { warningLines } from "./output/warnings.ts";

const MAX_LISTED = 30;
const WORDING = { removed: "this machine lacks", added: "not in the lockfile", changed: "differs" };
const LINE_ENDS_HINT =
  "Git's core.autocrlf gives checkouts different line ends. Put `* text=auto eol=lf` in .gitattributes, check the files out again, and build the lockfile from such a checkout.";

/** Under --strict, any warning stops a command before it writes or sends anything. */
export function refuseWarnings(built: Built): void {
  if (!built.lockfile.options.strict || built.warnings.length === 0) return;
  const head = `A strict build has ${count(built.warnings.length, "warning")}:`;
  throw new PromoteError("warnings_block", [head, ...warningLines(built)].join("\n  "));
}

export function committedLockfile({ previousLockfile, locations }: Built): Lockfile {
  if (previousLockfile) return previousLockfile;
  throw new PromoteError("lockfile_missing", `There is no ${locations.lockfile}.`);
}

/** Throws unless the build has the lockfile's digest and, if `withOptions`, its options too. */
export function refuseDrift(built: Built, { withOptions }: { withOptions: boolean }): void {
  const committed = committedLockfile(built);
  const changes = lockfileChanges(committed, built.lockfile);
  const isSame = committed.digest === built.bundle.digest;
  if (isSame && (!withOptions || changes.length === 0)) return;
  const lineEnds = new Set(changesOfLineEnds(changes, committed, built));
  const lines = changes
    .toSorted((a, b) => Number(b.change === "removed") - Number(a.change === "removed"))
    .map((row) => {
      const wording = lineEnds.has(row) ? "differs only in line ends" : WORDING[row.change];
      return `${wording}: ${row.kind} ${row.name}`;
    });
  const head = isSame
    ? "The options are not the lockfile's."
    : `This machine builds ${shortDigest(built.bundle.digest)}, and the lockfile has ${shortDigest(committed.digest)}.`;
  const rest =
    lines.length > MAX_LISTED
      ? [`and ${lines.length - MAX_LISTED} more: see \`promote diff\``]
      : [];
  throw new PromoteError("drift", [head, ...lines.slice(0, MAX_LISTED), ...rest].join("\n  "), {
    hint: lineEnds.size > 0 ? LINE_ENDS_HINT : undefined,
  });
}
