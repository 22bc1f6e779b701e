import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { isOfKind, isReason } from "../../core/reasons/index.ts";
import type { Condition, PromotedBundle } from "../../core/resource/schema.ts";
import { caseLine } from "../output/cases.ts";
import { describeFailedCases, finishedCases } from "../output/checks.ts";
import type { Progress } from "../output/progress.ts";

/** Prints each case once as it finishes, and tells whether the checks are getting on. */
export class CheckProgress {
  readonly #progress: Progress;
  readonly #shown = new Set<string>();
  #activeAt?: string;

  constructor(written: PromotedBundle, progress: Progress) {
    this.#progress = progress;
    // A candidate runs no case, nor does the current revision, so what status has is old.
    const { spec, status } = written;
    const isCurrent = status?.digest === spec.digest && status.revisions?.[0]?.pool === spec.pool;
    const isOld = spec.candidate || isCurrent;
    for (const { name } of isOld ? finishedCases(written) : []) this.#shown.add(name);
  }

  /** Says whether they have done work since the last call. Without `ready`, status is out of date. */
  update(bundle: PromotedBundle, ready: Condition | undefined): boolean {
    if (!ready) return false;
    const news = finishedCases(bundle).filter(({ name }) => !this.#shown.has(name));
    for (const each of news) {
      this.#shown.add(each.name);
      this.#progress.keep(caseLine(each));
    }
    const before = this.#activeAt;
    this.#activeAt = bundle.status?.checks?.activeAt;
    return news.length > 0 || (ready.reason === "Checking" && this.#activeAt !== before);
  }
}

/** The error for a check that has failed or has no verdict, or nothing for any other condition. */
export function checkError(
  bundle: PromotedBundle,
  { reason, message }: Condition,
  clusterFlags?: string,
): PromoteError | undefined {
  if (!isReason(reason) || !isOfKind(reason, "check_failed", "checking")) return undefined;
  const cases = describeFailedCases(bundle, clusterFlags);
  const lines = [
    message,
    ...cases,
    ...(isOfKind(reason, "checking") ? ["The checks go on in the cluster."] : []),
    // The reason's code follows the last line, which therefore is no command.
    describeServing(bundle),
  ];
  return new PromoteError(reason, lines.join("\n  "));
}

function describeServing({ metadata: { name }, spec, status }: PromotedBundle): string {
  if (!status?.digest) return `${name} has no current revision yet.`;
  const { pool = spec.pool } = status.revisions?.[0] ?? {};
  const where = pool === spec.pool ? "" : ` in the pool "${pool}"`;
  return `${name} still serves ${shortDigest(status.digest)}${where}.`;
}
