import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { isOfKind, isReason } from "../../core/reasons/index.ts";
import type { Condition, PromotedBundle } from "../../core/resource/schema.ts";
import { isWithheld } from "../../core/resource/signer.ts";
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

/** The error for a revision that a check or its signature holds back, or nothing for any other condition. */
export function checkError(
  bundle: PromotedBundle,
  { reason, message }: Condition,
  clusterFlags?: string,
): PromoteError | undefined {
  if (!isReason(reason)) return undefined;
  if (bundle.status?.withheld?.some((each) => each.message === message)) {
    const goesOn = "The operator goes on by itself once it finds a trusted signature.";
    return new PromoteError(reason, [message, goesOn, describeServing(bundle)].join("\n  "));
  }
  if (!isOfKind(reason, "check_failed", "checking")) return undefined;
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

function describeServing(bundle: PromotedBundle): string {
  const { spec, status } = bundle;
  const { name } = bundle.metadata;
  if (!status?.digest) return `${name} has no current revision yet.`;
  if (isWithheld(bundle, status.digest)) return `${name} serves nothing until then.`;
  const { pool = spec.pool } = status.revisions?.[0] ?? {};
  const where = pool === spec.pool ? "" : ` in the pool "${pool}"`;
  return `${name} still serves ${shortDigest(status.digest)}${where}.`;
}
