import type { Warning } from "../resolve/findings.ts";

/** Gives one warning for each cause, at the first place that has it, with the others counted. */
export function onePerCause(findings: (Warning & { cause: string })[]): Warning[] {
  const warnings = new Map<string, Warning>();
  const seen = new Set<string>();
  for (const { cause, ...finding } of findings) {
    const { subject, origin, line } = finding;
    const first = warnings.get(cause);
    const key = [cause, subject, origin].join("\0");
    if (!first) warnings.set(cause, finding);
    else if (!seen.has(key)) {
      first.also ??= [];
      first.also.push({ subject, origin, line });
    }
    seen.add(key);
  }
  return [...warnings.values()];
}
