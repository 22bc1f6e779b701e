import { isDeepStrictEqual } from "node:util";
import type { Lockfile } from "../../core/lockfile.ts";
import type { HistoryEntry } from "../../core/resource/history.ts";
import { ANNOTATIONS } from "../../core/resource/names.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import type { Placement } from "../../core/store/pins.ts";
import type { Problem, Verdict } from "./verifier.ts";

/** The revision that should be current. */
export interface Target
  extends Placement,
    Pick<HistoryEntry, "lockfile" | "source" | "commit" | "pushedBy"> {
  /** Whether the spec holds it back. A rollback is never held. */
  isCandidate: boolean;
  /** Whether a rollback asks for it, by its annotation or by rewriting the spec. */
  isRollback: boolean;
  problem?: Problem;
}

/** The spec, unless the rollback annotation names an earlier revision. */
export function targetOf({ metadata, spec }: PromotedBundle, history: HistoryEntry[]): Target {
  const { annotations = {} } = metadata;
  const { digest, pool, lockfile } = spec;
  const rollbackTo = annotations[ANNOTATIONS.rollbackTo];
  if (!rollbackTo || rollbackTo === digest) {
    const origin = {
      commit: annotations[ANNOTATIONS.commit],
      pushedBy: annotations[ANNOTATIONS.pushedBy],
      source: spec.source,
    };
    const [, restored] = annotations[ANNOTATIONS.rolledBack]?.split(",") ?? [];
    const isRollback = rollbackTo === digest || restored === digest;
    return { digest, pool, lockfile, ...origin, isCandidate: spec.candidate === true, isRollback };
  }
  const entry = history.find((candidate) => candidate.digest === rollbackTo);
  if (entry) {
    return {
      digest: entry.digest,
      pool,
      lockfile: entry.lockfile,
      source: entry.source,
      commit: entry.commit,
      pushedBy: entry.pushedBy,
      isCandidate: false,
      isRollback: true,
    };
  }
  const message = `The rollback annotation names ${rollbackTo.slice(0, 71)}, which is not in the history.`;
  const problem: Problem = { reason: "RollbackUnknown", message };
  return { digest, pool, lockfile, isCandidate: false, isRollback: false, problem };
}

/** Narrows the verdict on a blob to one on a target, whose lockfile must describe that blob. */
export function checkLockfile(target: Target, verdict: Verdict): Verdict {
  if (target.problem) return { problem: target.problem };
  if (!verdict.verified) return verdict;
  const { description, entry } = verdict.verified;
  const { lockfile } = target;
  const wrong = Object.entries(description)
    .filter(([field, value]) => !isDeepStrictEqual(lockfile[field as keyof Lockfile], value))
    .map(([field]) => field);
  if (lockfile.options.entry !== entry) wrong.push("entry");
  if (wrong.length === 0) return verdict;
  const message = `The lockfile and the blob differ in: ${wrong.join(", ")}.`;
  return { problem: { reason: "LockfileMismatch", message } };
}

export function samePlacement(a: Placement | undefined, b: Placement): boolean {
  return a?.digest === b.digest && a.pool === b.pool;
}
