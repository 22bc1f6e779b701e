import { isEvalPath } from "../../core/bundle/paths.ts";
import { isRuleFile } from "../../core/bundle/rule-files.ts";
import { PromoteError } from "../../core/error.ts";
import type { LockedOptions } from "../../core/lockfile.ts";
import type { SourceFile } from "../resolve/disk-file.ts";
import { bytesOf, hashOf } from "../resolve/file-source.ts";
import type { Warning } from "../resolve/findings.ts";
import { displayPath, type Locations } from "../resolve/locations.ts";
import type { Configuration } from "../resolve/resolve.ts";
import { Document } from "./document.ts";
import { factsOf } from "./examine.ts";
import type { Examined } from "./facts.ts";
import { findQuestion } from "./interaction.ts";
import { danglingMemoryLinks } from "./memory-links.ts";
import { refuseObstacles } from "./obstacles.ts";
import { encodingProblems, laptopPaths } from "./portability.ts";
import { findPrograms, type Programs } from "./programs.ts";
import { onePerCause } from "./repeats.ts";
import { remembered } from "./result-cache.ts";
import { holdsSecret, type SecretHit } from "./secrets.ts";
import { missingSiblings } from "./siblings.ts";

const MAX_LISTED = 20;

/** Throws if a file holds a credential. Otherwise gives what may go wrong in a sandbox. */
export function preflight(
  configuration: Configuration,
  options: LockedOptions,
  locations: Locations,
): { findWarnings(): Warning[]; programs: Programs } {
  const all = configuration.files.map((file) => ({ file, facts: factsOf(file, locations.home) }));
  // A case's prompt and fixtures are no instructions to a leaf, so only the scan reads them.
  const documents = all.filter(({ file }) => !isEvalPath(file.path));
  const accepted = new Set(options.acceptSecret);
  refuseObstacles(configuration.obstacles, accepted, locations);
  const doubtful = scan(all, accepted, locations);
  // The rest of a whole plugin is its manual, its tests and the like, which no leaf runs.
  const inUse = documents.filter(
    ({ file }) => !configuration.unnamed.has(file.path) || /^plugins\/[^/]+\/bin\//.test(file.path),
  );
  // These read files, which may have changed by the time that the other warnings are asked for.
  const dangling = danglingMemoryLinks(all);
  const asking = options.mode === "attended" ? [] : questions(configuration);
  const findWarnings = () =>
    [
      ...doubtful,
      ...configuration.warnings,
      ...missingSiblings(documents, configuration.contents, locations.projectRoot),
      ...dangling,
      ...laptopPaths(
        inUse.filter(
          ({ file }) => !isRuleFile(file) && !/^prompt\/(settings-\w+|mcp)\.json$/.test(file.path),
        ),
        locations.home,
      ),
      ...encodingProblems(inUse),
      ...asking,
    ].map((row) => ({ ...withoutSecret(row), also: row.also?.map(withoutSecret) }));
  return { findWarnings, programs: findPrograms(inUse) };
}

function withoutSecret<Row extends { subject: string }>(row: Row): Row {
  return holdsSecret(row.subject) ? { ...row, subject: "(withheld)" } : row;
}

function scan(files: Examined[], accepted: Set<string>, locations: Locations): Warning[] {
  const hits = files
    .flatMap(({ facts }) => facts.secrets ?? [])
    .filter((hit) => !accepted.has(hit.fingerprint));
  const placeOf = ({ origin, line }: SecretHit) =>
    displayPath(locations, origin) + (line ? `:${line}` : "");
  const blocking = hits.filter((hit) => hit.structural);
  if (blocking.length > 0) {
    const lines = blocking
      .slice(0, MAX_LISTED)
      .map((hit) => `${placeOf(hit)} holds ${hit.kind} (fingerprint ${hit.fingerprint})`);
    if (blocking.length > MAX_LISTED) lines.push(`and ${blocking.length - MAX_LISTED} more`);
    throw new PromoteError("secret_found", ["Nothing was written or sent:", ...lines].join("\n  "));
  }
  return onePerCause(
    hits.map((hit) => ({
      code: "possible_secret",
      subject: placeOf(hit),
      origin: hit.origin,
      line: hit.line,
      detail: `${hit.kind}, fingerprint ${hit.fingerprint}`,
      cause: hit.fingerprint,
    })),
  );
}

function questions({ contents, files }: Configuration): Warning[] {
  const names = new Map(
    [...contents.skills, ...contents.commands].map(({ path, name }) => [path, name]),
  );
  return files.flatMap((file) => {
    const { path, origin } = file;
    const subject = names.get(path);
    const line = subject && lineOfQuestion(file);
    return line ? { code: "interaction_dependent" as const, subject, origin, line } : [];
  });
}

/** Gives 0 if it asks none. */
function lineOfQuestion(file: SourceFile): number {
  return remembered(`question ${hashOf(file)}`, () => {
    const data = bytesOf(file);
    const question = findQuestion(data);
    return question
      ? new Document({ path: file.path, origin: file.origin, data }).at(question.offset).line
      : 0;
  });
}
