import pLimit from "p-limit";
import { MiB } from "../../core/bundle/limits.ts";
import { hasReason, PromoteError } from "../../core/error.ts";
import { MAX_PATCH_BYTES } from "../../core/leaf/envelope.ts";
import { isOfKind } from "../../core/reasons/index.ts";
import type { Merged, MergeRequest } from "../spawners/spawner.ts";
import type { Outcome } from "./attempts.ts";
import type { Call } from "./call.ts";
import { PatchSeries } from "./patch-series.ts";
import type { Run } from "./run.ts";

/**
 * Stands in for the one folder that local agents share. Each leaf has a checkout of its own, which
 * starts with the changes of the agents that have finished. Only the pool can reach the repository,
 * so whatever needs git is done there.
 */
export class SharedCheckout {
  /** Whether an agent of this run, and not of one that it resumes, has changed anything. */
  hasNewChanges = false;
  readonly #run: Run;
  readonly #start: { repoUrl: string; ref: string };
  readonly #series = new PatchSeries();
  readonly #oneAtATime = pLimit(1);

  private constructor(run: Run, repoUrl: string, commit: string) {
    this.#run = run;
    this.#start = { repoUrl, ref: commit };
  }

  /** Settles the commit once, so that a push to the branch changes nothing, even before a resume. */
  static async open(run: Run, repoUrl: string, ref?: string): Promise<SharedCheckout> {
    const earlier = run.journal.state.checkout ?? run.plan.replay.from?.checkout;
    const { commit } =
      earlier?.repoUrl === repoUrl && earlier.ref === ref
        ? earlier
        : await mergeInPool(run, { repoUrl, ref, applyPatches: [] });
    run.journal.append({ type: "checkout", repoUrl, ref, commit });
    return new SharedCheckout(run, repoUrl, commit);
  }

  /** The changes so far. */
  get patches(): string[] {
    return [...this.#series.batches];
  }

  /** As in Claude Code, a worktree has none of the others' changes, and gives them none. */
  place(call: Call): Call {
    const { harness, repoUrl, isolation } = call.options;
    if (harness !== "leaf" || repoUrl) return call;
    return { ...call, options: { ...call.options, ...this.#start }, sharesCheckout: !isolation };
  }

  /** Adds a finished agent's changes. Gives its outcome with them as they were added, or a failure. */
  async take(agent: number, outcome: Outcome, replayedFrom?: string): Promise<Outcome> {
    const { patch, error } = outcome;
    // What a lost leaf had changed is not known.
    if (error && (patch || isOfKind(error.code, "lost"))) return { ...outcome, leftWork: true };
    if (error || !patch) return outcome;
    this.hasNewChanges ||= replayedFrom === undefined;
    try {
      if (this.#series.missedBy(patch).length === 0) this.#add(agent, patch);
      else return { ...outcome, patch: await this.#oneAtATime(() => this.#merge(agent, patch)) };
      return outcome;
    } catch (error) {
      if (!hasReason(error, "changes_conflict")) throw error;
      return { ...outcome, error: { code: error.code, message: error.message }, leftWork: true };
    }
  }

  /** All the changes as one patch. */
  async patch(signal: AbortSignal): Promise<string> {
    if (this.#series.length === 0) return "";
    const request = { ...this.#start, applyPatches: this.patches };
    return (await mergeInPool(this.#run, request, signal)).patch;
  }

  /** Another agent may add changes to the same files while the pool is merging. */
  async #merge(agent: number, original: string): Promise<string> {
    for (;;) {
      const seen = this.#series.length;
      const others = this.#series.missedBy(original);
      const request = { ...this.#start, startPatches: this.patches, applyPatches: [original] };
      const { patch } = await mergeInPool(this.#run, request).catch((error) => {
        throw hasReason(error, "changes_conflict") ? this.#conflict(agent, others, error) : error;
      });
      if (this.#series.missedBy(patch, seen).length > 0) continue;
      if (patch) this.#add(agent, patch);
      return patch;
    }
  }

  #add(agent: number, patch: string): void {
    if (this.#series.bytes + Buffer.byteLength(patch) > MAX_PATCH_BYTES) {
      const message = `With those of agent #${agent}, the run's changes pass ${MAX_PATCH_BYTES / MiB} MiB.`;
      const hint =
        "Split the work into several runs, or add what the agents generate to .gitignore.";
      throw new PromoteError("limit_exceeded", message, { hint });
    }
    this.#series.add(agent, patch);
  }

  #conflict(agent: number, others: number[], cause: PromoteError): PromoteError {
    const { agents } = this.#run.journal.state;
    const nameOf = (number: number) => `#${number} "${agents[number - 1]?.label}"`;
    const message = `${nameOf(agent)} conflicts with ${others.map(nameOf).join(", ")}. ${cause.message}`;
    return new PromoteError("changes_conflict", message);
  }
}

async function mergeInPool(run: Run, request: MergeRequest, signal = run.signal): Promise<Merged> {
  const { leaf } = run.plan.spawners;
  if (leaf?.merge) return leaf.merge({ ...request, run: run.journal.state.runId }, signal);
  throw new PromoteError("usage", "--repo is for leaves, and this run has none.", {
    hint: "Pass --harness leaf. Agents on this machine work in the current folder.",
  });
}
