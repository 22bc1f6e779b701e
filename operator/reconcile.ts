import { isDeepStrictEqual } from "node:util";
import { PromoteError } from "../core/error.ts";
import type { HistoryEntry } from "../core/resource/history.ts";
import { ANNOTATIONS } from "../core/resource/names.ts";
import { conditionOf, type PromotedBundle, type Status } from "../core/resource/schema.ts";
import type { Claim } from "./claims.ts";
import { ATTEMPT_MS, type Decision, decide, type Observation } from "./decide.ts";
import { History } from "./history.ts";
import type { PodKeeper } from "./pod-keeper.ts";
import { describeStatus, describeSuspended, timestamp } from "./status.ts";
import { judgeTarget, samePlacement, type Target, targetOf } from "./target.ts";
import type { Verdict, Verified, Verifier } from "./verifier.ts";
import type { World } from "./world.ts";

export interface ReconcileContext {
  world: World;
  verifier: Verifier;
  retireAfterMs: number;
  /** Tells the pods what the resource needs. */
  claim(bundle: PromotedBundle, claims: Claim[]): void;
  keepersOf(pool: string): PodKeeper[];
}

/** Progress is written at most this often, so that a quick warm-up costs one write. */
const PROGRESS_MS = 500;

/** Reconciles one resource. All that it remembers can be observed again, so a restart loses nothing. */
export class Reconciler {
  readonly uid: string;
  readonly #context: ReconcileContext;
  readonly #history: History;
  /** When the current round of checks on the store and the pods began. */
  #roundAt = 0;
  #requests: { push?: string; reconcile?: string } = {};
  /** The placement that pods are being warmed with, and since when. */
  #attempt?: Target & { since: number };
  #progressDueAt?: number;
  /** The version that the last status write replaced. */
  #replacedVersion?: string;

  constructor(uid: string, context: ReconcileContext) {
    this.uid = uid;
    this.#context = context;
    this.#history = new History(context.world);
  }

  /** Gives the time until the resource is due again. */
  async reconcile(bundle: PromotedBundle): Promise<number> {
    this.#takeRequests(bundle);
    const history = await this.#history.load(bundle);
    const target = targetOf(bundle, history);
    const verdicts = await this.#verify([target, ...history]);
    if (bundle.spec.suspend) return this.#holdSuspended(bundle, target, history);

    const verdict = judgeTarget(target, verdicts.get(target.digest) as Verdict);
    this.#claim(bundle, target, verdict, verdicts);
    const observation = this.#observe(bundle, target, verdict);
    const decision = decide(observation);
    if (decision.admit && verdict.verified) await this.#admit(bundle, target, verdict.verified);
    if (await this.#history.retire(bundle, target, this.#context.retireAfterMs)) {
      this.#claim(bundle, target, verdict, verdicts);
    }
    await this.#report(bundle, observation, decision, verdicts);

    const away = [...verdicts.values()].find(
      ({ problem }) => problem?.reason === "StoreUnavailable",
    );
    if (away?.problem) throw new PromoteError(away.problem.reason, away.problem.message);
    return this.#nextDue(bundle, decision);
  }

  /** Starts a round at each interval and on request, and has a pushed blob read again. */
  #takeRequests({ metadata: { annotations }, spec }: PromotedBundle): void {
    const push = annotations?.[ANNOTATIONS.pushedAt];
    const reconcile = annotations?.[ANNOTATIONS.reconcileAt];
    const asked = reconcile !== this.#requests.reconcile;
    if (push !== this.#requests.push) this.#context.verifier.pushed(spec.digest);
    if (asked || push !== this.#requests.push) {
      for (const keeper of this.#context.keepersOf(spec.pool)) keeper.retryNow();
    }
    if (asked || Date.now() >= this.#roundAt + intervalMs(spec.interval)) {
      this.#roundAt = Date.now();
      this.#history.doubt();
    }
    this.#requests = { push, reconcile };
  }

  async #verify(revisions: { digest: string }[]): Promise<Map<string, Verdict>> {
    const { verifier } = this.#context;
    const digests = [...new Set(revisions.map(({ digest }) => digest))];
    const check = async (digest: string) =>
      [digest, await verifier.check(digest, this.#roundAt)] as const;
    return new Map(await Promise.all(digests.map(check)));
  }

  /** Verifying has renewed the keys. Beyond that, the pods only keep what they have. */
  async #holdSuspended(bundle: PromotedBundle, target: Target, history: HistoryEntry[]) {
    const claims = [target, ...history].map(({ digest, pool }) => ({
      digest,
      pool,
      auditSince: 0,
    }));
    this.#context.claim(bundle, claims);
    this.#attempt = undefined;
    await this.#write(
      bundle,
      describeSuspended(bundle, samePlacement(history[0], target), Date.now()),
    );
    return this.#roundAt + intervalMs(bundle.spec.interval) - Date.now();
  }

  #claim(
    bundle: PromotedBundle,
    target: Target,
    verdict: Verdict,
    verdicts: Map<string, Verdict>,
  ): void {
    const auditSince = this.#roundAt;
    const earlier = this.#history.entries.map(({ digest, pool }) => ({
      digest,
      pool,
      copy: verdicts.get(digest)?.verified?.copy,
      auditSince,
    }));
    const { digest, pool } = target;
    this.#context.claim(bundle, [
      { digest, pool, copy: verdict.verified?.copy, auditSince },
      ...earlier,
    ]);
  }

  #observe(bundle: PromotedBundle, target: Target, { problem }: Verdict): Observation {
    const now = Date.now();
    if (problem || !samePlacement(this.#attempt, target)) this.#attempt = { ...target, since: now };
    const since = this.#attempt?.since ?? now;
    const { status, spec } = bundle;
    return {
      spec,
      digest: target.digest,
      problem,
      isCurrent: samePlacement(this.#history.entries[0], target),
      wasReady:
        conditionOf(status, "Ready")?.status === "True" &&
        samePlacement(status?.revisions?.[0], target),
      pods: this.#context.keepersOf(target.pool).map((keeper) => {
        const warmth = keeper.warmth(target.digest);
        const { name, isolated } = keeper.pod;
        return { name, isolated, warmth, since: Math.max(since, keeper.busySince) };
      }),
      now,
    };
  }

  #admit(
    bundle: PromotedBundle,
    target: Target,
    { manifestDigest, copy }: Verified,
  ): Promise<void> {
    const { digest, pool, lockfile, commit, pushedBy } = target;
    const verified = {
      manifestDigest,
      cacheDigest: copy.fingerprint,
      readyAt: timestamp(Date.now()),
    };
    return this.#history.add(bundle, { digest, pool, lockfile, commit, pushedBy, ...verified });
  }

  async #report(
    bundle: PromotedBundle,
    observation: Observation,
    decision: Decision,
    verdicts: Map<string, Verdict>,
  ): Promise<void> {
    if (this.#holdsBack(bundle, decision)) return;
    const { entries } = this.#history;
    const revisions = entries.filter((entry) => {
      const { problem } = verdicts.get(entry.digest) ?? {};
      if (problem?.reason !== "StoreUnavailable") return !problem;
      return bundle.status?.revisions?.some((listed) => samePlacement(listed, entry));
    });
    const audited =
      decision.pending.length === 0 &&
      observation.pods.every(
        ({ warmth }) =>
          observation.problem || warmth.state !== "warm" || warmth.checkedAt >= this.#roundAt,
      );
    const { evictionPolicy } = this.#context.world.store;
    const facts = {
      observation,
      decision,
      current: entries[0]?.digest,
      revisions,
      evictionPolicy,
      audited,
    };
    await this.#write(bundle, describeStatus(bundle, facts));
  }

  /** Whether what there is to say is only progress, and can wait. */
  #holdsBack({ metadata, status }: PromotedBundle, { pending, blocker }: Decision): boolean {
    const dueAt = this.#progressDueAt ?? Date.now() + PROGRESS_MS;
    this.#progressDueAt = undefined;
    if (pending.length === 0) return false;
    const upToDate = !blocker && status?.observedGeneration === metadata.generation;
    // After a restart, the count would otherwise fall to zero and climb back.
    if (upToDate && pending.every(({ warmth }) => warmth.state === "checking")) return true;
    if (Date.now() < dueAt) this.#progressDueAt = dueAt;
    return this.#progressDueAt !== undefined;
  }

  /** The only place that writes status. */
  async #write(bundle: PromotedBundle, status: Status): Promise<void> {
    const { resourceVersion } = bundle.metadata;
    // The watch has yet to deliver the last write, and will queue the resource when it does.
    if (resourceVersion === this.#replacedVersion) return;
    if (isDeepStrictEqual(JSON.parse(JSON.stringify(status)), bundle.status)) return;
    const { cluster, report } = this.#context.world;
    if ((await cluster.writeStatus(bundle, status)) === resourceVersion) return;
    this.#replacedVersion = resourceVersion;
    report({ kind: "status", bundle, status });
  }

  #nextDue({ spec }: PromotedBundle, { pending }: Decision): number {
    const times = [
      this.#roundAt + intervalMs(spec.interval),
      this.#progressDueAt ?? Number.POSITIVE_INFINITY,
      ...pending.map((pod) => pod.since + ATTEMPT_MS),
    ];
    return Math.min(...times) - Date.now();
  }
}

/** The CRD admits only whole hours, minutes and seconds. */
function intervalMs(interval: string): number {
  const unitMs: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000 };
  const terms = [...interval.matchAll(/(\d+)([smh])/g)];
  return terms.reduce((sum, [, count, unit = "s"]) => sum + Number(count) * (unitMs[unit] ?? 0), 0);
}
