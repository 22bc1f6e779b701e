import type { CaseRecord } from "../../core/resource/checks.ts";
import { conditionOf, type PromotedBundle } from "../../core/resource/schema.ts";
import { failureLines } from "./cases.ts";

const MAX_FAILURES = 10;

/** The finished cases of the revision that the spec asks for. */
export function finishedCases({ spec, status }: PromotedBundle): CaseRecord[] {
  return status?.checks?.digest === spec.digest ? (status.checks.evals?.cases ?? []) : [];
}

/** For each case that failed, its grader and the command that shows its worst run. */
export function describeFailedCases(bundle: PromotedBundle, clusterFlags = ""): string[] {
  const failed = finishedCases(bundle).filter(({ passed }) => !passed);
  const lines = failed
    .slice(0, MAX_FAILURES)
    .flatMap(({ name, cause = "", sessionId = "" }) =>
      failureLines({ name, cause, sessionId }, clusterFlags).split("\n"),
    );
  const more = failed.length - MAX_FAILURES;
  return more > 0 ? [...lines, `and ${more} more`] : lines;
}

/** The row of a summary. There is none for a revision that has nothing to check. */
export function checksRows({ status }: PromotedBundle): string[][] {
  const checked = conditionOf(status, "Checked");
  return checked ? [["checks", checked.message]] : [];
}

export function checksJson(bundle: PromotedBundle) {
  const { reason, message } = conditionOf(bundle.status, "Checked") ?? {};
  return reason ? { reason, message, cases: finishedCases(bundle) } : undefined;
}
