import { basename, join } from "node:path";
import type { EvalCaseRef } from "../../core/bundle/manifest.ts";
import { EVALS_ROOT } from "../../core/bundle/paths.ts";
import { PromoteError } from "../../core/error.ts";
import { CASE_FILES, readCase } from "../../core/evals/read-case.ts";
import type { Candidate, Collector } from "./collector.ts";
import { isDebris } from "./debris.ts";
import { entriesOf, isWithin, portablePath, realPathOf, statOf } from "./disk.ts";
import { displayPath } from "./locations.ts";

/** Where `claude plugin eval` writes its reports. */
const RESULTS = "results";
/** The paths within a case that say what it asks and how it is graded. */
const DEFINITION = /^(prompt\.md|case\.yaml|graders|graders\/(?!readme\.md$)[^/]+\.md)$/i;

/** What a project's `.claude/evals` holds, as paths on this machine. */
export interface EvalFolder {
  root: string;
  cases: string[];
  /** Files of no case, which scaffolds may share. */
  others: string[];
  /** What looks like a part of a suite, and would be passed over. */
  mistakes: { origin: string; problem: string }[];
}

/**
 * Finds the project's cases, and keeps their folder from travelling in any other way, such as by a
 * link or a mention in a skill. A folder without cases belongs to some other tool, and is let be.
 */
export function findEvals(collector: Collector): EvalFolder {
  const root = join(collector.locations.projectRoot, ".claude", EVALS_ROOT);
  const found: EvalFolder = { root, cases: [], others: [], mistakes: [] };
  search(root, found, []);
  if (found.cases.length > 0) collector.reserved = realPathOf(root);
  return found;
}

function search(dir: string, found: EvalFolder, above: string[]): void {
  const names = entriesOf(dir).map(({ name }) => name);
  const note = (origin: string, problem: string) => void found.mistakes.push({ origin, problem });
  if (names.length === 0 || above.includes(realPathOf(dir))) return;
  if (names.some((name) => CASE_FILES.includes(name))) {
    if (dir === found.root) note(dir, "is a case itself. Give each case a folder inside it");
    else found.cases.push(dir);
  } else if (looksLikeCase(dir, names) && dir !== found.root) {
    note(dir, "looks like a case, but has no file named exactly prompt.md or case.yaml");
  } else {
    for (const name of names.filter((each) => each !== RESULTS && !isDebris(each))) {
      const path = join(dir, name);
      if (statOf(path)?.isDirectory()) search(path, found, [...above, realPathOf(dir)]);
      else found.others.push(path);
    }
  }
}

function looksLikeCase(dir: string, names: string[]): boolean {
  return (
    names.some((name) => /^(prompt\.md|case\.ya?ml)(\.txt)?$/i.test(name)) ||
    (names.includes("graders") && basename(dir)[0] !== "_")
  );
}

/** Adds the cases to the bundle. It throws for one that cannot run: a gate must not shrink unseen. */
export function collectEvals(found: EvalFolder, collector: Collector): EvalCaseRef[] | undefined {
  collector.reserved = undefined;
  const candidateAt = (origin: string): Candidate => {
    const key = portablePath(join(found.root, ".."), origin);
    return { kind: "file", origin, key };
  };
  for (const { origin, problem } of found.mistakes) {
    if (collector.admits(candidateAt(origin))) refuse(collector, origin, problem);
  }
  const cases = found.cases.map(candidateAt).filter((each) => collector.admits(each));
  if (cases.length === 0) return undefined;
  for (const candidate of [...cases, ...found.others.map(candidateAt)]) {
    addWhole(candidate, collector);
  }
  const inSuite = [...collector.files.values()].filter(({ origin }) =>
    isWithin(found.root, origin),
  );
  refuseMocks(inSuite, cases, collector);
  const refs = cases.map(({ origin, key: path }) => {
    const own = inSuite.filter((file) => file.path.startsWith(`${path}/`));
    const files = new Map(own.map((file) => [file.path.slice(path.length + 1), file.data]));
    const { name, runs } = readCase({ path: displayPath(collector.locations, origin), files });
    return { name, path, runs };
  });
  refuseSameNames(refs);
  return refs;
}

function addWhole(candidate: Candidate, collector: Collector): void {
  const before = collector.dropped.length;
  collector.addTree(candidate, candidate.key, [collector.locations.repository]);
  const dropped = collector.dropped.slice(before);
  const denied = dropped.find(
    ({ reason, origin }) =>
      reason === "user_denied" && DEFINITION.test(portablePath(candidate.origin, origin)),
  );
  if (denied) {
    const problem = "is denied, and its case would be judged without it. Deny the whole case";
    refuse(collector, denied.origin, `${problem}, or narrow the pattern`);
  }
  const lost = dropped.find(({ reason }) => reason === "unsafe_path");
  if (!lost) return;
  const problem = "cannot travel: it is a broken link, leads out of the project, or has a bad name";
  refuse(collector, lost.origin, problem);
}

/** Without its mocks a case would call the real servers, which its author meant to spare. */
function refuseMocks(files: { origin: string }[], cases: Candidate[], collector: Collector): void {
  for (const { origin } of files) {
    const [, owner] = /^(.*?)[/\\]mocks[/\\][^/\\]+[/\\][^/\\]+\.md$/.exec(origin) ?? [];
    if (!owner || !cases.some((each) => isWithin(owner, each.origin))) continue;
    const problem =
      "is not supported: cases call the real MCP servers, with the tools in their allowed_tools";
    refuse(collector, join(owner, "mocks"), problem);
  }
}

function refuseSameNames(cases: EvalCaseRef[]): void {
  const paths = new Map<string, string>();
  for (const { name, path } of cases) {
    const other = paths.get(name);
    if (other) {
      const message = `The cases .claude/${other} and .claude/${path} are both named "${name}".`;
      throw new PromoteError("invalid_eval_case", message, { hint: "Give one another `name`." });
    }
    paths.set(name, path);
  }
}

function refuse({ locations }: Collector, origin: string, problem: string): never {
  throw new PromoteError("invalid_eval_case", `${displayPath(locations, origin)} ${problem}.`);
}
