import { shortDigest } from "../../core/digest.ts";
import { revokedDigests } from "../../core/resource/revocation.ts";
import type { PromotedBundle, Revision } from "../../core/resource/schema.ts";
import type { Placement } from "../../core/store/pins.ts";
import { Checks } from "../checks/checks.ts";
import { verdictsOf } from "../checks/gate.ts";
import type { Claim } from "../claims.ts";
import type { PodKeeper } from "../pods/pod-keeper.ts";
import { isSameSource, Sources } from "../registry/sources.ts";
import { SignatureGate } from "../signatures/signature-gate.ts";
import type { World } from "../world.ts";
import { type Decision, decide, type Observation } from "./decide.ts";
import { History } from "./history.ts";
import { findMisfits } from "./misfits.ts";
import { observe } from "./observe.ts";
import { claimsOf, type Pass, retryIfStoreIsAway, soundRevisions, wantedRevision } from "./pass.ts";
import type { Retirements } from "./retirements.ts";
import { Rounds } from "./rounds.ts";
import { describeStatus, describeSuspended, type StatusFacts } from "./status.ts";
import { StatusWriter } from "./status-writer.ts";
import { checkLockfile, samePlacement, targetOf } from "./target.ts";
import { listUnadmitted, type Unadmitted } from "./unadmitted.ts";
import { isUndecided } from "./undecided.ts";
import type { Verdict, Verifier } from "./verifier.ts";

export interface ReconcileContext {
  world: World;
  verifier: Verifier;
  retirements: Retirements;
  retireAfterMs: number;
  /** Tells the pods what the resource needs. */
  claim(claims: Claim[]): void;
  keepersOf(pool: string): PodKeeper[];
  /** Says that `need` has risen. */
  onPodsNeeded(pool: string): void;
  /** Asks for another reconcile. */
  requeue(): void;
}

/** Reconciles one resource. All that it remembers can be observed again, so a restart loses nothing. */
export class Reconciler {
  readonly uid: string;
  /** The ready pods that its revision waits for. */
  need?: { pool: string; pods: number };
  readonly #context: ReconcileContext;
  readonly #history: History;
  readonly #status: StatusWriter;
  readonly checks: Checks;
  readonly sources: Sources;
  readonly #signatures?: SignatureGate;
  readonly #rounds = new Rounds();
  /** What the pods are being warmed with, and since when. */
  #attempt?: Placement & { since: number };

  constructor(bundle: PromotedBundle, context: ReconcileContext) {
    this.uid = bundle.metadata.uid;
    this.checks = new Checks(context.world, bundle, context.requeue);
    this.sources = new Sources(context.world, context.verifier, context.requeue);
    this.#context = context;
    this.#history = new History(context.world, context.retirements);
    const { signatures } = context.world;
    this.#signatures = signatures && new SignatureGate(signatures, context.requeue);
    this.#status = new StatusWriter(context.world, this.#signatures);
  }

  /** Gives the time at which the resource is due again. */
  async reconcile(bundle: PromotedBundle): Promise<number> {
    const pass = await this.#verify(bundle);
    this.#claim(pass);
    if (bundle.spec.suspend) return this.#holdSuspended(pass);

    const observation = this.#observe(pass);
    const decision = decide(observation);
    this.#askForPods(pass.target.pool, decision.podsNeeded);
    if (decision.checksToRun) this.checks.run(decision.checksToRun);
    if (decision.admit) await this.#admit(pass, observation);
    const unadmitted = await this.#listUnadmitted(pass, decision);
    const retirementAt = await this.#retire(pass, decision);
    const restorable = await this.#probeSource(pass);
    await this.#report(pass, { observation, decision, unadmitted, restorable });

    retryIfStoreIsAway(pass);
    const deadlines = [unadmitted.dueAt, ...decision.pending.map((pod) => pod.deadline)];
    return Math.min(this.#nextLookAt(bundle), this.#status.dueAt, retirementAt, ...deadlines);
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
    if (pushed || asked) {
      for (const keeper of keepersOf(bundle.spec.pool)) keeper.failures.retryNow();
      this.sources.retryNow();
      this.checks.retryNow();
      this.#signatures?.retryNow();
    }

    const history = await this.#history.load(bundle, revoked, started);
    const target = targetOf(bundle, history);
    const check = async ({ digest }: Placement): Promise<[string, Verdict]> => [
      digest,
      revoked.has(digest)
        ? { problem: { reason: "Revoked", message: `${shortDigest(digest)} is revoked.` } }
        : await verifier.check(digest, this.#rounds.startedAt),
    ];
    const earlier = [...history, ...(bundle.status?.candidates ?? [])];
    const inStore = new Map(await Promise.all([target, ...earlier].map(check)));
    const refilling = this.sources.refill(bundle, target, history, inStore);
    const verdicts = await this.#demandSignatures(bundle, refilling);
    const verdict = checkLockfile(target, verdicts.get(target.digest) as Verdict);
    return { bundle, target, verdict, verdicts };
  }

  async #demandSignatures(bundle: PromotedBundle, verdicts: Map<string, Verdict>) {
    const gate = this.#signatures;
    if (!gate) return verdicts;
    const narrowed = await gate.narrow(verdicts, bundle, this.#history.entries);
    await this.#history.recordSigners(bundle, (digest) => gate.signerOf(digest));
    return narrowed;
  }

  #nextLookAt(bundle: PromotedBundle): number {
    const signatureAt = this.#signatures?.dueAt ?? Number.POSITIVE_INFINITY;
    return Math.min(this.#rounds.nextAt(bundle), signatureAt, this.sources.dueAt);
  }

  #claim(pass: Pass): void {
    const { elasticPools } = this.#context.world;
    this.#context.claim(
      claimsOf(pass, this.#history.entries, elasticPools, this.#rounds.startedAt),
    );
  }

  #askForPods(pool: string, pods: number): void {
    const had = this.need?.pool === pool ? this.need.pods : 0;
    this.need = { pool, pods };
    if (pods > had) this.#context.onPodsNeeded(pool);
  }

  async #holdSuspended(pass: Pass): Promise<number> {
    this.need = undefined;
    this.#attempt = undefined;
    this.#history.isHurried = false;
    this.checks.run([]);
    const revisions = soundRevisions(pass, this.#history.entries);
    const holds =
      samePlacement(revisions[0], pass.target) && pass.bundle.status?.digest === pass.target.digest;
    await this.#status.write(pass.bundle, describeSuspended(pass.bundle, revisions, holds));
    retryIfStoreIsAway(pass);
    return this.#nextLookAt(pass.bundle);
  }

  #observe(pass: Pass): Observation {
    const { target, verdict } = pass;
    const { digest, pool } = target;
    const now = Date.now();
    const since = (samePlacement(this.#attempt, target) && this.#attempt?.since) || now;
    this.#attempt = verdict.problem ? undefined : { digest, pool, since };
    const keepers = this.#context.keepersOf(pool);
    const elastic = this.#context.world.elasticPools.get(pool);
    return observe(pass, this.#history, this.checks, { keepers, elastic, since, now });
  }

  async #admit(pass: Pass, observation: Observation): Promise<void> {
    const { lockfile, commit, pushedBy } = pass.target;
    const revision = wantedRevision(pass);
    if (!revision || !observation.checks) return;
    revision.signer = this.#signatures?.signerOf(revision.digest);
    const earlier = this.#history.admissionOf(pass.target);
    const checks = earlier ? earlier.checks : verdictsOf(observation.checks);
    const origin = { lockfile, commit, pushedBy, source: earlier?.source ?? pass.target.source };
    await this.#history.add(pass.bundle, { ...revision, ...origin, checks });
  }

  /** The history gives up a revision's source only for one that has been seen to hold it. */
  async #probeSource(pass: Pass) {
    const restorable = this.sources.restorable(pass);
    const { source } = pass.target;
    const entry = this.#history.find(pass.target);
    if (entry && restorable?.status === "True" && !isSameSource(entry.source, source))
      await this.#history.amend(pass.bundle, entry, { source });
    return restorable;
  }

  #listUnadmitted(pass: Pass, decision: Decision): Promise<Unadmitted> {
    const { world, retirements } = this.#context;
    const mayStay = (candidate: Revision) => {
      const { problem } = pass.verdicts.get(candidate.digest) ?? {};
      return !this.#history.find(candidate) && (!problem || isUndecided(problem));
    };
    const facts = { status: pass.bundle.status, wanted: wantedRevision(pass), decision, mayStay };
    return listUnadmitted(world.store, retirements, facts);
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

  #report(
    pass: Pass,
    facts: Pick<StatusFacts, "observation" | "decision" | "unadmitted" | "restorable">,
  ) {
    const status = describeStatus(pass.bundle, {
      ...facts,
      current: this.#history.entries[0]?.digest,
      revisions: soundRevisions(pass, this.#history.entries),
      checks: this.checks.describe(),
      verdicts: this.#history.find(pass.target)?.checks,
      misfits: findMisfits(pass.target, this.#history.entries, this.#context.keepersOf),
      evictionPolicy: this.#context.world.store.evictionPolicy,
      roundStartedAt: this.#rounds.startedAt,
    });
    return this.#status.write(pass.bundle, status, facts.decision);
  }
}
