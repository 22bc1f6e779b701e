import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { revokedDigests } from "../../core/resource/revocation.ts";
import { conditionOf, type PromotedBundle } from "../../core/resource/schema.ts";
import type { Placement } from "../../core/store/pins.ts";
import type { Claim } from "../claims.ts";
import type { PodKeeper } from "../pods/pod-keeper.ts";
import type { World } from "../world.ts";
import { type Decision, decide, type Observation } from "./decide.ts";
import { History } from "./history.ts";
import type { Retirements } from "./retirements.ts";
import { Rounds } from "./rounds.ts";
import { describeStatus, describeSuspended, type Misfit, timestamp } from "./status.ts";
import { StatusWriter } from "./status-writer.ts";
import { checkLockfile, samePlacement, type Target, targetOf } from "./target.ts";
import type { Verdict, Verified, Verifier } from "./verifier.ts";

export interface ReconcileContext {
  world: World;
  verifier: Verifier;
  retirements: Retirements;
  retireAfterMs: number;
  /** Tells the pods what the resource needs. */
  claim(claims: Claim[]): void;
  keepersOf(pool: string): PodKeeper[];
}

/** What one reconcile has established before it looks at the pods. */
interface Pass {
  bundle: PromotedBundle;
  target: Target;
  /** On the target: its blob and its lockfile. */
  verdict: Verdict;
  /** On the blob of the target and of each revision. */
  verdicts: Map<string, Verdict>;
}

/** Reconciles one resource. All that it remembers can be observed again, so a restart loses nothing. */
export class Reconciler {
  readonly uid: string;
  readonly #context: ReconcileContext;
  readonly #history: History;
  readonly #status: StatusWriter;
  readonly #rounds = new Rounds();
  /** What the pods are being warmed with, and since when. */
  #attempt?: Placement & { since: number };

  constructor(uid: string, context: ReconcileContext) {
    this.uid = uid;
    this.#context = context;
    this.#history = new History(context.world, context.retirements);
    this.#status = new StatusWriter(context.world);
  }

  /** Gives the time at which the resource is due again. */
  async reconcile(bundle: PromotedBundle): Promise<number> {
    const pass = await this.#verify(bundle);
    this.#claim(pass);
    if (bundle.spec.suspend) return this.#holdSuspended(pass);

    const observation = this.#observe(pass);
    const decision = decide(observation);
    if (decision.admit && pass.verdict.verified) await this.#admit(pass, pass.verdict.verified);
    const retirementAt = await this.#retire(pass, decision);
    await this.#report(pass, observation, decision);

    retryIfStoreIsAway(pass);
    const deadlines = decision.pending.map((pod) => pod.deadline);
    return Math.min(this.#rounds.nextAt(bundle), this.#status.dueAt, retirementAt, ...deadlines);
  }

  /** Has the next reconcile retire the unused revisions past the limit. */
  hurry(): void {
    this.#history.isHurried = true;
  }

  get isHurried(): boolean {
    return this.#history.isHurried;
  }

  async #verify(bundle: PromotedBundle): Promise<Pass> {
    const { world, verifier, keepersOf } = this.#context;
    const revoked = revokedDigests(world.bundles.values());
    const { pushed, asked, started } = this.#rounds.advance(bundle, revoked);
    if (pushed) verifier.markStale(bundle.spec.digest);
    if (pushed || asked)
      for (const keeper of keepersOf(bundle.spec.pool)) keeper.failures.retryNow();

    const history = await this.#history.load(bundle, revoked, started);
    const target = targetOf(bundle, history);
    const check = async ({ digest }: Placement): Promise<[string, Verdict]> => [
      digest,
      revoked.has(digest)
        ? { problem: { reason: "Revoked", message: `${shortDigest(digest)} is revoked.` } }
        : await verifier.check(digest, this.#rounds.startedAt),
    ];
    const [own, ...others] = await Promise.all([check(target), ...history.map(check)]);
    return {
      bundle,
      target,
      verdict: checkLockfile(target, own[1]),
      verdicts: new Map([...others, own]),
    };
  }

  /** While suspended, the pods only keep what they have. */
  #claim({ bundle, target, verdict, verdicts }: Pass): void {
    const claimOn = ({ digest, pool }: Placement, { verified }: Partial<Verdict> = {}): Claim => ({
      digest,
      pool,
      copy: bundle.spec.suspend ? undefined : verified?.copy,
      auditSince: this.#rounds.startedAt,
      current: bundle.status?.digest === digest,
    });
    const earlier = this.#history.entries.map((entry) =>
      claimOn(entry, verdicts.get(entry.digest)),
    );
    this.#context.claim([claimOn(target, verdict), ...earlier]);
  }

  async #holdSuspended(pass: Pass): Promise<number> {
    this.#attempt = undefined;
    this.#history.isHurried = false;
    const revisions = this.#admitted(pass);
    const holds =
      samePlacement(revisions[0], pass.target) && pass.bundle.status?.digest === pass.target.digest;
    await this.#status.write(pass.bundle, describeSuspended(pass.bundle, revisions, holds));
    retryIfStoreIsAway(pass);
    return this.#rounds.nextAt(pass.bundle);
  }

  #observe({ bundle: { spec, status }, target, verdict }: Pass): Observation {
    const { problem, verified } = verdict;
    const now = Date.now();
    const since = (samePlacement(this.#attempt, target) && this.#attempt?.since) || now;
    this.#attempt = problem ? undefined : { digest: target.digest, pool: target.pool, since };
    return {
      spec,
      digest: target.digest,
      bytes: verified?.copy.bytes ?? 0,
      problem,
      isCurrent: samePlacement(this.#history.entries[0], target),
      wasReady:
        conditionOf(status, "Ready")?.status === "True" &&
        samePlacement(status?.revisions?.[0], target),
      pods: this.#context.keepersOf(target.pool).map((keeper) => ({
        name: keeper.pod.name,
        isolated: keeper.pod.isolated,
        warmth: keeper.warmth(target.digest),
        since: Math.max(since, keeper.busySince),
      })),
      now,
    };
  }

  #admit({ bundle, target }: Pass, { manifestDigest, copy }: Verified): Promise<void> {
    const { digest, pool, lockfile, commit, pushedBy } = target;
    const proof = { manifestDigest, cacheDigest: copy.fingerprint, readyAt: timestamp(Date.now()) };
    return this.#history.add(bundle, { digest, pool, lockfile, commit, pushedBy, ...proof });
  }

  /** Gives the time at which there is more to retire. */
  async #retire(pass: Pass, { admit, blocker }: Decision): Promise<number> {
    const history = this.#history;
    const args = [pass.bundle, pass.target, this.#context.retireAfterMs] as const;
    // A push is waiting, and the end of the warm-up brings another reconcile.
    if (blocker?.reason === "Warming" && !history.isHurried) return Number.POSITIVE_INFINITY;
    if (!admit && (await history.retire(...args))) this.#claim(pass);
    return history.retirementAt(...args);
  }

  /** The revisions that some pod has no room for. */
  #misfits({ target }: Pass): Misfit[] {
    const earlier = this.#history.entries.filter((entry) => !samePlacement(entry, target));
    const byPool = Map.groupBy([target, ...earlier], ({ pool }) => pool);
    return [...byPool].flatMap(([pool, placements]) =>
      this.#context.keepersOf(pool).flatMap(({ pod, failures }) =>
        placements.flatMap(({ digest }) => {
          const problem = failures.problem(digest);
          return problem?.reason === "DiskFull" ? [{ digest, pod: pod.name, ...problem }] : [];
        }),
      ),
    );
  }

  /** The revisions whose blob is sound. While Redis is away, those that status already lists. */
  #admitted({ bundle, verdicts }: Pass) {
    return this.#history.entries.filter((entry) => {
      const { problem } = verdicts.get(entry.digest) ?? {};
      if (problem?.reason !== "StoreUnavailable") return !problem;
      return bundle.status?.revisions?.some((listed) => samePlacement(listed, entry));
    });
  }

  #report(pass: Pass, observation: Observation, decision: Decision): Promise<void> {
    const status = describeStatus(pass.bundle, {
      observation,
      decision,
      current: this.#history.entries[0]?.digest,
      revisions: this.#admitted(pass),
      misfits: this.#misfits(pass),
      evictionPolicy: this.#context.world.store.evictionPolicy,
      roundStartedAt: this.#rounds.startedAt,
    });
    return this.#status.write(pass.bundle, status, decision);
  }
}

/** Throws, so that the queue backs off. */
function retryIfStoreIsAway({ verdicts }: Pass): void {
  for (const { problem } of verdicts.values()) {
    if (problem?.reason === "StoreUnavailable")
      throw new PromoteError(problem.reason, problem.message);
  }
}
