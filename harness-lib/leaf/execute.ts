import { runtimeOf } from "../../core/bundle/manifest.ts";
import { isCheck, type LeafEnvelope } from "../../core/leaf/envelope.ts";
import { throughOutage } from "../../core/outage.ts";
import type { Revision } from "../../core/resource/schema.ts";
import type { Lease, LeaseRef } from "../pool/lease.ts";
import { PodLost } from "../pool/pod-loss.ts";
import { noPodNotice, type SandboxPool } from "../pool/pool.ts";
import type { Spending } from "../spending/spending.ts";
import { type Admission, PIN_MS } from "./admit.ts";
import type { ConfigResolver } from "./bundle-config.ts";
import { type LeafPlan, planLeaf } from "./plan.ts";
import { type Outcome, type RunOptions, runLeaf } from "./run.ts";
import type { Runtimes } from "./runtime.ts";

// The life of a leaf, for the server and for LeafRunner: admit, plan, then lease, run and release.

/** How often a leaf that has run nothing yet may be given a pod. */
export const MAX_STARTS = 3;
/** How long a revision is pinned when only its cases are read. */
const READ_MS = 60_000;

export interface LeafServices {
  admission: Pick<Admission, "admit" | "namesOf" | "revoked" | "watchRevocation">;
  configs: ConfigResolver;
  runtimes: Runtimes;
  sandboxes: Pick<SandboxPool, "lease">;
  /** Without it, each leaf has only the default limits of its own. */
  spending?: Spending;
}

type PlanningServices = Omit<LeafServices, "sandboxes">;

export interface AdmittedLeaf {
  envelope: LeafEnvelope;
  /** Absent for a leaf without a bundle. */
  revision?: Revision;
  pool: string;
}

export interface ExecuteOptions extends Omit<RunOptions, "sandbox"> {
  signal: AbortSignal;
  /** How many pods the leaf has had before this call. */
  starts?: number;
  /** Awaited each time that the leaf has been given a pod. `starts` includes this one. */
  onStart?(lease: LeaseRef, starts: number): Promise<void>;
  /** For a clean-up that failed. What it leaves lapses by itself, and is not worth the outcome. */
  onError?(error: unknown): void;
}

/** Pins the leaf's revision for `holder`, who unpins it once the leaf has ended. */
export async function admitLeaf(
  { admission, spending }: PlanningServices,
  envelope: LeafEnvelope,
  holder: string,
): Promise<AdmittedLeaf> {
  spending?.refuseOverCeiling(envelope);
  await spending?.budgetFor(envelope).check(0);
  const { configRef, pool } = envelope;
  if (configRef === undefined) return { envelope, pool: pool ?? "default" };
  const request = { configRef, pool, holder, ttlMs: PIN_MS, isCheck: isCheck(envelope) };
  const revision = await admission.admit(request);
  return { envelope, revision, pool: revision.pool };
}

export async function planAdmitted(
  services: PlanningServices,
  { envelope, revision }: AdmittedLeaf,
): Promise<LeafPlan> {
  const { configs, runtimes } = services;
  const config = revision && (await configs.resolve(revision));
  const cases = envelope.casesFrom ? await openForCases(services, envelope.casesFrom) : undefined;
  // Without the runtime that a bundle is for, Pi refuses it and names what is in the way.
  const runtime = runtimes[runtimeOf(config?.manifest)] ?? runtimes.pi;
  return planLeaf(envelope, config, runtime, { cases, judge: runtimes.pi.judge });
}

/** Gives a revision whose cases may be read, which is one that a case may run on. */
export async function openForCases({ admission, configs }: PlanningServices, configRef: string) {
  const request = { configRef, holder: "cases", ttlMs: READ_MS, isCheck: true };
  return configs.resolve(await admission.admit(request));
}

/** Throws if the leaf cannot start. One that loses its pod before it has run anything gets another. */
export async function executeLeaf(
  services: LeafServices,
  leaf: AdmittedLeaf,
  options: ExecuteOptions,
): Promise<Outcome> {
  using revocation = services.admission.watchRevocation(leaf.revision?.digest);
  const signal = AbortSignal.any([options.signal, revocation.signal]);
  signal.throwIfAborted();
  const plan = await planAdmitted(services, leaf);
  const budget = services.spending?.budgetFor(leaf.envelope);
  // What it shares with others may have been spent while it waited.
  if (budget) await throughOutage(() => budget.check(0), { signal });
  let { starts = 0, spent } = options;
  let began = false;
  const beforeFirstRun = async () => {
    began = true;
    await options.beforeFirstRun?.();
  };
  for (;;) {
    const lease = await services.sandboxes.lease({
      pool: leaf.pool,
      revision: leaf.revision,
      repoUrl: leaf.envelope.repoUrl,
      signal,
      onNoPod: () => options.onEvent?.({ type: "notice", message: noPodNotice(leaf.pool) }),
    });
    try {
      starts += 1;
      await options.onStart?.(lease.ref, starts);
      const outcome = await runLeaf(plan, {
        ...options,
        sandbox: lease,
        owner: leaf.revision && services.admission.namesOf(leaf.revision.digest).sort().join(),
        signal: AbortSignal.any([signal, lease.signal]),
        budget,
        spent,
        beforeFirstRun,
      });
      if (outcome.reason !== "sandbox_lost") return outcome;
      if (began || starts >= MAX_STARTS) return withCause(outcome, lease);
      spent = outcome.usage;
    } finally {
      await lease.release().catch((error) => options.onError?.(error));
    }
  }
}

function withCause(outcome: Outcome, { signal: { reason } }: Lease): Outcome {
  if (!(reason instanceof PodLost)) return outcome;
  return { ...outcome, cause: reason.lossCause, message: reason.message };
}
