import { randomBytes } from "node:crypto";
import ignore from "ignore";
import type { EvalCaseRef } from "../../core/bundle/manifest.ts";
import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { failureOf, type SuiteReport } from "../../core/evals/report.ts";
import { runSuite, type SuiteOptions } from "../../core/evals/suite.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { connect } from "../../core/kube/connect.ts";
import type { HarnessClient } from "../../core/leaf/client.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import { isReason } from "../../core/reasons/index.ts";
import { DEFAULT_CHECK_COST_USD, DEFAULT_THRESHOLD } from "../../core/resource/checks.ts";
import { differenceOf, pairCases } from "../evals/compare.ts";
import { writeJunit } from "../evals/junit.ts";
import { revisionToCompare, revisionToTest, type Target } from "../evals/revisions.ts";
import { comparisonTable, resultsTable } from "../evals/tables.ts";
import { caseLine, clusterFlagsOf, failureLines } from "../output/cases.ts";
import type { Outcome } from "../output/print.ts";
import { count, paint } from "../output/style.ts";

interface Options
  extends ClusterOptions,
    Pick<SuiteOptions, "pool" | "runs" | "threshold" | "model"> {
  bundle?: string;
  against?: string;
  maxCost?: number;
  junit?: string;
}

interface Tested extends SuiteReport {
  digest: string;
}

export async function evaluate(options: Options, names: string[]): Promise<Outcome> {
  const api = connect(options);
  const target = await revisionToTest(api, options.bundle);
  const other =
    options.against === undefined
      ? undefined
      : await revisionToCompare(api, options.against, target);
  const { name } = target.bundle.metadata;
  const harness = await openHarness(api);
  try {
    const cases = choose(await harness.evalCases(target.digest), names, target.digest);
    const suite = suiteFor(target, cases, options);
    // A path that cannot be written shows before anything is spent, and no earlier report stays.
    const unfinished = cases.map((each) => each.name);
    if (options.junit) writeJunit(options.junit, name, { cases: [], unfinished });
    const [tested, against] = await runUntilInterrupted(harness, suite, other);
    if (options.junit) writeJunit(options.junit, name, tested);
    const { json, text } = against ? describeComparison(against, tested) : describe(tested);
    return {
      json: { name, threshold: suite.threshold, ...tested, ...json },
      text,
      error:
        failureIn(tested, suite.threshold, options) ??
        lackOfVerdict(tested) ??
        lackOfVerdict(against),
    };
  } finally {
    harness.close();
  }
}

/** A pattern may mean a case's name or its folder, as in gitignore. Each has to mean something. */
function choose(cases: EvalCaseRef[], patterns: string[], digest: string): EvalCaseRef[] {
  const refuse = (message: string) => new PromoteError("unknown_eval_case", message);
  if (cases.length === 0) throw refuse(`${shortDigest(digest)} has no cases.`);
  const chosen = patterns.flatMap((pattern) => {
    const matcher = ignore({ allowRelativePaths: true }).add(
      pattern.replace(/^(\.claude\/)?evals\//, ""),
    );
    const matching = cases.filter(
      ({ name, path }) =>
        name === pattern ||
        [name, `${path.slice("evals/".length)}/`].some((each) => matcher.ignores(each)),
    );
    if (matching.length > 0) return matching;
    const known = cases.map(({ name }) => name).join(", ");
    throw refuse(`${shortDigest(digest)} has no case "${pattern}". It has: ${known}.`);
  });
  return patterns.length === 0 ? cases : cases.filter((each) => chosen.includes(each));
}

/** What the options leave open is as the gate has it, so that both come to the same verdict. */
function suiteFor({ digest, bundle }: Target, cases: EvalCaseRef[], options: Options) {
  const { checks } = bundle.spec;
  return {
    configRef: digest,
    pool: options.pool,
    cases,
    idPrefix: `eval-${randomBytes(4).toString("hex")}`,
    model: options.model,
    runs: options.runs ?? checks?.runs,
    threshold: options.threshold ?? checks?.threshold ?? DEFAULT_THRESHOLD,
    maxCostUsd: options.maxCost ?? checks?.maxCostUsd ?? DEFAULT_CHECK_COST_USD,
  } satisfies SuiteOptions;
}

/** Both revisions run the tested one's cases, or a changed case would look like changed behaviour. */
async function runUntilInterrupted(harness: HarnessClient, suite: SuiteOptions, other?: string) {
  const { configRef, cases, runs, idPrefix } = suite;
  const interrupted = new AbortController();
  const cancel = () => {
    note("Cancelling. Press Ctrl-C again to leave without waiting.");
    interrupted.abort();
  };
  const run = async (own: Partial<SuiteOptions>): Promise<Tested> => {
    const options = { ...suite, cancel: interrupted.signal, ...own };
    return { digest: options.configRef, ...(await runSuite(harness, options)) };
  };
  const total = cases.reduce((sum, each) => sum + (runs ?? each.runs), 0);
  const digests = [configRef, other].flatMap((digest) => (digest ? shortDigest(digest) : []));
  note(
    `${idPrefix}: ${count(cases.length, "case")}, ${count(total, "run")}, on ${digests.join(" and ")}`,
  );
  process.once("SIGINT", cancel).once("SIGTERM", cancel);
  try {
    return await Promise.all([
      run({ onCase: (report) => process.stderr.write(`${caseLine(report)}\n`) }),
      other
        ? run({ configRef: other, casesFrom: configRef, idPrefix: `${idPrefix}-against` })
        : undefined,
    ]);
  } finally {
    process.off("SIGINT", cancel).off("SIGTERM", cancel);
  }
}

function describe(tested: Tested) {
  return { json: {}, text: resultsTable(tested) };
}

function describeComparison(against: Tested, tested: Tested) {
  const pairs = pairCases(against, tested);
  const isWhole = against.unfinished.length + tested.unfinished.length === 0;
  const differences = {
    cases: pairs.map((pair) => ({ name: pair[1].name, ...differenceOf([pair]) })),
    all: isWhole ? differenceOf(pairs) : undefined,
  };
  return {
    json: { against, differences },
    text: isWhole ? comparisonTable(pairs, against.digest, tested.digest) : resultsTable(tested),
  };
}

function failureIn({ cases, stopped }: Tested, threshold: number, options: Options) {
  const lines = cases.flatMap((report) => {
    const failure = report.passed ? undefined : failureOf(report);
    return failure ? failureLines({ name: report.name, ...failure }, clusterFlagsOf(options)) : [];
  });
  if (lines.length === 0) return undefined;
  const heading = `${count(lines.length, "case")} scored below ${threshold}.`;
  const rest = stopped ? `Others have no verdict. ${stopped.message}` : "Every other case passed.";
  // The reason's code follows the last line, which therefore is no command.
  const closing = stopped || cases.length > lines.length ? rest : "No case passed.";
  return new PromoteError("cases_failed", [heading, ...lines, closing].join("\n"));
}

/** In place of remedies that are meant for a workflow run. */
const HINTS: Record<string, string> = {
  cancelled: "Run `promote eval` again.",
  cost_limit: "The limit is for all runs together, so fewer cases or --runs need less.",
};

function lackOfVerdict(tested: Tested | undefined): PromoteError | undefined {
  if (!tested?.stopped) return undefined;
  const { reason, message } = tested.stopped;
  const lead = `${shortDigest(tested.digest)} has no verdict on ${count(tested.unfinished.length, "case")}.`;
  return new PromoteError(isReason(reason) ? reason : "harness_error", `${lead} ${message}`, {
    hint: HINTS[reason],
  });
}

function note(line: string): void {
  process.stderr.write(`${paint("dim", line, process.stderr)}\n`);
}
