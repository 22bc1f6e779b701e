import { setImmediate } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";
import { hasReason, PromoteError } from "../../core/error.ts";
import { describeWork, workOutsidePatch } from "../../core/leaf/other-work.ts";
import type { Details } from "../api.ts";
import { heartbeat, type Identity, leave } from "../coord/peers.ts";
import type { Fields } from "../journal/events.ts";
import type { Finished } from "../journal/replay.ts";
import { type AgentState, isOpen } from "../journal/state.ts";
import { workTime } from "../journal/summary.ts";
import { attemptAgent, type Job, type Outcome } from "./attempts.ts";
import { type Call, fingerprint, parseCall } from "./call.ts";
import { Harnesses } from "./harnesses.ts";
import { ReplayOrder } from "./replay-order.ts";
import { failureOf, never, type Run } from "./run.ts";
import { gateFor } from "./schema.ts";
import { SharedCheckout } from "./shared-checkout.ts";
import type { Stages } from "./stages.ts";
import { openWorkspace } from "./workspace.ts";

/** Several heartbeats long. */
const PEER_TTL_MS = 30_000;

type Ending = Omit<Fields<"agent.end">, "agent" | "durationMs" | "costUsd">;

/** `agent()`: replays a call or admits it, runs it in its turn, and journals it. */
export class Agents {
  readonly #run: Run;
  readonly #stages: Stages;
  readonly #harnesses: Harnesses;
  readonly #slots: LimitFunction;
  readonly #replayOrder: ReplayOrder;
  readonly #occurrences = new Map<string, number>();
  readonly #peers = new Set<Identity>();
  #admitted: number;
  #shared?: SharedCheckout;

  constructor(run: Run, stages: Stages) {
    this.#run = run;
    this.#stages = stages;
    this.#harnesses = new Harnesses(run);
    this.#slots = pLimit(run.plan.limits.concurrency);
    this.#replayOrder = new ReplayOrder(run.plan.replay.finished.values(), run.signal);
    // A run that has lost its process does not get a new allowance.
    this.#admitted = run.journal.state.agents.filter(
      (agent) => !isOpen(agent) && !agent.replayedFrom,
    ).length;
  }

  /** Under --repo, call it before the first agent. */
  async shareCheckout(repoUrl: string, ref?: string): Promise<void> {
    this.#shared = await this.#run.track(SharedCheckout.open(this.#run, repoUrl, ref));
  }

  /** Under --repo: all that the agents have changed. */
  patch(): Promise<string> | undefined {
    return this.#shared?.patch(this.#run.plan.signal);
  }

  /** Rejects only with the agent's own failure. Any other error stops the run, and the script. */
  async call(prompt: unknown, options: unknown): Promise<unknown> {
    const run = this.#run;
    if (run.signal.aborted) return never();
    let call: Call;
    let outcome: Outcome;
    try {
      call = parseCall(prompt, options, run.plan);
      call = this.#shared?.place(call) ?? call;
      outcome = await run.track(this.#start(call));
    } catch (error) {
      run.fail(error);
      return never();
    }
    // The script is done with one result before it gets the next, so a replay can do the same.
    await setImmediate();
    if (run.signal.aborted) return never();
    const { error, findings = [], patch, otherWork } = outcome;
    if (error)
      throw new PromoteError(error.code, `Agent "${call.options.label}": ${error.message}`);
    // A copy, so that a script that changes it does not change the run's report.
    const details: Details<unknown> = structuredClone({
      value: outcome.result,
      findings,
      patch,
      otherWork,
      ...(call.options.outputs && { leaf: outcome.childId }),
    });
    return call.options.details ? details : details.value;
  }

  heartbeat(): void {
    for (const peer of this.#peers) heartbeat(this.#run.plan.root, peer, PEER_TTL_MS);
  }

  /** Synchronous, so that a refusal comes before any sibling in the same `parallel` has started. */
  #start(call: Call): Promise<Outcome> {
    const { plan, journal } = this.#run;
    const { prompt, options } = call;
    const stage = this.#stages.forAgent(options.stage);
    const key = this.#nextKey(fingerprint(call, stage?.name ?? "", plan.digest));
    const number = journal.numberFor(key);
    const { label, harness, model, entry } = options;
    const start = { agent: number, key, stage: stage?.name ?? "", label, harness, model, entry };
    this.#run.failures.add(number, prompt, options);

    const finished = plan.replay.finished.get(key);
    // The script asks for it only after a change that it did not see the first time.
    const isOutdated = finished?.replayedFrom && call.sharesCheckout && this.#shared?.hasNewChanges;
    if (finished && !isOutdated) {
      journal.append({ type: "agent.start", ...start, prompt });
      return this.#replay(number, call, finished);
    }

    if (++this.#admitted > plan.limits.maxAgents) {
      const message = `The script asks for more than ${plan.limits.maxAgents} agents.`;
      throw new PromoteError("agent_limit", message);
    }
    const gate = options.schema && gateFor(options.schema);
    const spawner = this.#harnesses.request(harness, options);
    journal.append({ type: "agent.start", ...start, prompt });
    const charge = (costUsd?: number) => this.#stages.charge(stage, costUsd);
    const earlierChild = isOutdated ? undefined : plan.replay.unfinished.get(key);
    return this.#slots(() =>
      this.#finish({ ...call, number, gate, spawner, earlierChild, charge }),
    );
  }

  async #replay(number: number, call: Call, finished: Finished): Promise<Outcome> {
    const { result, childId, findings, patch, otherWork, leftWork, replayedFrom } = finished;
    const error = finished.status === "failed" ? (finished.error as Outcome["error"]) : undefined;
    await this.#replayOrder.turnOf(finished);
    const recorded = { result, error, childId, findings, patch, otherWork, leftWork };
    const shared = call.sharesCheckout ? this.#shared : undefined;
    const outcome = shared ? await shared.take(number, recorded, replayedFrom) : recorded;
    this.#end(number, { ...outcome, status: outcome.error ? "failed" : "succeeded", replayedFrom });
    return outcome;
  }

  #nextKey(hash: string): string {
    const occurrence = (this.#occurrences.get(hash) ?? 0) + 1;
    this.#occurrences.set(hash, occurrence);
    return `${hash}#${occurrence}`;
  }

  async #finish(job: Job): Promise<Outcome> {
    const run = this.#run;
    try {
      await this.#harnesses.cleared();
      run.signal.throwIfAborted();
      const outcome = await (job.spawner.local ? this.#runLocally(job) : this.#runInPool(job));
      const failed = outcome.error?.code === "run_cancelled" ? "cancelled" : "failed";
      this.#end(job.number, { ...outcome, status: outcome.error ? failed : "succeeded" });
      return outcome;
    } catch (error) {
      const ending: Ending =
        run.signal.aborted && !hasReason(error, "leaf_out_of_reach")
          ? { status: "cancelled" }
          : { status: "failed", error: failureOf(error) };
      // Before the slot is free, so that the next agent does not start.
      run.fail(error);
      this.#end(job.number, ending);
      throw error;
    }
  }

  async #runInPool(job: Job): Promise<Outcome> {
    const run = this.#run;
    const shared = this.#shared;
    if (shared && job.sharesCheckout) {
      await this.#replayOrder.caughtUp();
      const place = { cwd: run.plan.cwd, env: {}, startPatches: shared.patches };
      return shared.take(job.number, await attemptAgent(run, job, place));
    }
    const outcome = await attemptAgent(run, job);
    if (shared && outcome.patch) {
      const show = `promote workflow show ${run.journal.state.runId} ${job.number}`;
      const message = `#${job.number} had a checkout of its own, so its changes are not in the run's patch. \`${show}\` prints them.`;
      run.log("warning", message);
    }
    return outcome;
  }

  async #runLocally(job: Job): Promise<Outcome> {
    const run = this.#run;
    const { root } = run.plan;
    const { runId } = run.journal.state;
    const { label, harness } = job.options;
    const peer = { id: `${runId}.${job.number}`, label, harness, runId };
    const workspace = await openWorkspace(run, job);
    if ("error" in workspace) return workspace;
    heartbeat(root, peer, PEER_TTL_MS);
    this.#peers.add(peer);
    try {
      const env = { PROMOTE_RUN_ID: runId, PROMOTE_PEER: peer.id, PROMOTE_ROOT: root };
      const outcome = await attemptAgent(run, job, { ...workspace, env });
      const work = await workspace.close();
      return { ...outcome, ...work, error: outcome.error ?? work.error };
    } finally {
      this.#peers.delete(peer);
      leave(root, peer);
    }
  }

  #end(number: number, ending: Ending): void {
    const { journal } = this.#run;
    const agent = journal.state.agents[number - 1] as AgentState;
    const durationMs = workTime(agent, journal.state) ?? 0;
    const { costUsd } = agent;
    journal.append({ type: "agent.end", agent: number, durationMs, costUsd, ...ending });
    const missed = workOutsidePatch(ending.otherWork).map(describeWork);
    if (missed.length === 0) return;
    const where = `It is in otherWork, and \`promote workflow show ${journal.state.runId} ${number}\` prints it.`;
    this.#run.log("warning", `#${number}: Not in its patch: ${missed.join(", ")}. ${where}`);
  }
}
