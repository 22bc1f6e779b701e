import { formatScore } from "../../core/evals/score.ts";
import { shellQuote } from "../../core/shell-quote.ts";
import { paint, printable } from "./style.ts";

// How `promote eval` and `promote push` show cases.

export interface ShownCase {
  name: string;
  score: number;
  passed: boolean;
}

/** One line for a case that has finished, for stderr. */
export function caseLine({ name, score, passed }: ShownCase): string {
  const mark = paint(passed ? "green" : "red", passed ? "pass" : "FAIL", process.stderr);
  return `${mark}  ${formatScore(score)}  ${printable(name)}`;
}

/** Why a case failed, and the command that shows the transcript of its worst run. */
export function failureLines(
  { name, cause, sessionId }: { name: string; cause: string; sessionId: string },
  clusterFlags = "",
): string {
  const command = `promote leaves logs ${sessionId}${clusterFlags}`;
  return printable(`${name}: ${cause.replace(/\s+/g, " ")}\n  ${command}`);
}

/** The flags that lead a command to the same cluster, each after a space. */
export function clusterFlagsOf(options: {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
}): string {
  const quote = (word: string) => (/^[\w./@:-]+$/.test(word) ? word : shellQuote(word));
  return (["kubeconfig", "context", "namespace"] as const)
    .map((name) => (options[name] ? ` --${name} ${quote(options[name])}` : ""))
    .join("");
}
