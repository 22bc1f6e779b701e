import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf, PromoteError } from "../../core/error.ts";
import { type CaseReport, failureOf, type SuiteReport } from "../../core/evals/report.ts";
import { formatScore } from "../../core/evals/score.ts";

type Report = Pick<SuiteReport, "cases" | "unfinished" | "stopped">;

export function writeJunit(path: string, suite: string, report: Report): void {
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, formatJunit(suite, report));
  } catch (error) {
    throw new PromoteError("unwritable_file", `Cannot write ${path}: ${messageOf(error)}`);
  }
}

/** A case below the threshold is a failure, and one without a verdict is an error. */
export function formatJunit(suite: string, { cases, unfinished, stopped }: Report): string {
  const counts = {
    tests: cases.length + unfinished.length,
    failures: cases.filter(({ passed }) => !passed).length,
    errors: unfinished.length,
  };
  const error = { type: stopped?.reason ?? "unfinished", message: stopped?.message ?? "" };
  const testCases = [
    ...cases.map((each) => testCaseOf(suite, each)),
    ...unfinished.map((name) =>
      element("testcase", { classname: suite, name }, element("error", error)),
    ),
  ];
  const body = element("testsuite", { name: suite, ...counts }, `\n${testCases.join("\n")}\n`);
  return `<?xml version="1.0" encoding="UTF-8"?>\n${element("testsuites", counts, `\n${body}\n`)}\n`;
}

function testCaseOf(classname: string, report: CaseReport): string {
  const { name, score, passed, runs } = report;
  const time = runs.reduce((sum, run) => sum + run.seconds, 0).toFixed(3);
  const log = runs.flatMap(({ sessionId, score, error, graders }) => [
    `promote leaves logs ${sessionId}: score ${formatScore(score)} ${error ?? ""}`.trim(),
    ...graders.map(
      (each) => `  ${each.passed ? "pass" : "FAIL"} ${each.name}: ${each.explanation}`,
    ),
  ]);
  const details = escaped(log.join("\n"));
  const message = `Score ${formatScore(score)}. ${failureOf(report)?.cause}`;
  const inner = passed
    ? element("system-out", {}, details)
    : element("failure", { message }, details);
  return element("testcase", { classname, name, time }, inner);
}

function element(tag: string, attributes: Record<string, string | number>, inner = ""): string {
  const written = Object.entries(attributes).map(
    ([key, value]) => ` ${key}="${escaped(`${value}`)}"`,
  );
  return `<${tag}${written.join("")}>${inner}</${tag}>`;
}

/** XML cannot hold most control characters at all. */
function escaped(text: string): string {
  return text
    .replace(/[^\P{Cc}\n\t]|[\p{Cs}\ufffe\uffff]/gu, "\ufffd")
    .replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}
