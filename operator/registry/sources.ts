import { isOfKind } from "../../core/reasons/index.ts";
import type { HistoryEntry } from "../../core/resource/history.ts";
import { ANNOTATIONS } from "../../core/resource/names.ts";
import { conditionOf, type PromotedBundle } from "../../core/resource/schema.ts";
import type { Pass } from "../revisions/pass.ts";
import type { Target } from "../revisions/target.ts";
import { isUndecided } from "../revisions/undecided.ts";
import type { Verdict, Verifier } from "../revisions/verifier.ts";
import type { World } from "../world.ts";
import { type Lost, Refills } from "./refills.ts";
import { type Finding, SourceProbe } from "./source-probe.ts";

/** One resource's dealings with registries. No reconcile waits for any of them. */
export class Sources {
  readonly #refills: Refills;
  readonly #probe: SourceProbe;
  #lost: Lost[] = [];

  constructor(world: World, verifier: Verifier, requeue: () => void) {
    this.#probe = new SourceProbe(world, requeue);
    this.#refills = new Refills(world, (digest) => {
      verifier.markStale(digest);
      requeue();
    });
  }

  /**
   * Has each lost blob fetched that has a source, and gives how that goes as the verdict on it. The
   * order of `verdicts` is that of their urgency.
   */
  refill(
    { spec }: PromotedBundle,
    target: Target,
    history: HistoryEntry[],
    verdicts: Map<string, Verdict>,
  ): Map<string, Verdict> {
    const lostOf = ([digest, { problem }]: [string, Verdict]): Lost[] => {
      if (!isOfKind(problem?.reason, "blob_lost")) return [];
      const own = history.filter((entry) => entry.digest === digest).map(({ source }) => source);
      // The spec's may have the earlier revisions too, as after a move to another registry.
      const named = [digest === target.digest ? target.source : undefined, ...own, spec.source];
      const byName = new Map(named.flatMap((each) => (each ? [[keyOf(each), each.oci]] : [])));
      const [first, ...others] = byName.values();
      return first ? [{ digest, sources: [first, ...others] }] : [];
    };
    this.#lost = [...verdicts].flatMap(lostOf);
    this.#refills.pursue(this.#lost);
    if (spec.suspend) this.#probe.forget();
    const progress = this.#lost.map((lost): [string, Verdict] => [
      lost.digest,
      { problem: this.#refills.problemOf(lost) },
    ]);
    return new Map([...verdicts, ...progress]);
  }

  /** The condition Restorable: whether the target can be fetched. Absent if it has no source, or is refused. */
  restorable({ bundle, target, verdicts }: Pass): Finding | undefined {
    const { verified, problem } = verdicts.get(target.digest) ?? {};
    const { source } = target;
    if (!source || !verified) this.#probe.forget();
    if (!source) return undefined;
    if (problem && !isUndecided(problem)) {
      const isLost = this.#lost.some(({ digest }) => digest === target.digest);
      return isLost ? { status: "False", ...problem } : undefined;
    }
    const subject = verified && { digest: target.digest, manifestDigest: verified.manifestDigest };
    const message = `Looking in ${source.oci.repository}.`;
    return (
      (subject && this.#probe.look(source.oci, subject)) ??
      standingFinding(bundle) ?? { status: "Unknown", reason: "Fetching", message }
    );
  }

  get dueAt(): number {
    return Math.min(this.#refills.dueAt, this.#probe.dueAt);
  }

  retryNow(): void {
    this.#refills.forgetFailures();
    this.#probe.forget();
  }

  stop(): void {
    this.#refills.pursue([]);
    this.#probe.forget();
  }
}

export function isSameSource(a: HistoryEntry["source"], b: HistoryEntry["source"]): boolean {
  return keyOf(a) === keyOf(b);
}

function keyOf(source: HistoryEntry["source"]): string {
  return JSON.stringify([source?.oci.repository, source?.oci.pullSecret]);
}

/** What status says holds until there is news, unless a push is waiting for a finding of its own. */
function standingFinding({ metadata, status }: PromotedBundle): Finding | undefined {
  const last = conditionOf(status, "Restorable");
  const isPushed = status?.lastHandledPushAt !== metadata.annotations?.[ANNOTATIONS.pushedAt];
  if (isPushed || last?.observedGeneration !== metadata.generation) return undefined;
  return { status: last.status, reason: last.reason, message: last.message };
}
