import { PromoteError } from "../../core/error.ts";
import { formatCost } from "../../core/format-cost.ts";
import type { Replay } from "../journal/replay.ts";
import {
  type Budget,
  type Reply,
  RunAtLimit,
  type Spawner,
  type SpawnRequest,
} from "../spawners/spawner.ts";

/** What the limit needs to know of a run. */
interface LimitedRun {
  plan: { limits: { maxCostUsd?: number }; replay: Replay };
  journal: { state: { runId: string; costUsd?: number } };
  fail(error: PromoteError): void;
}

/**
 * Holds a run and its resumes to --max-cost, counting what the children at work have spent so far.
 * The cluster does the same for leaves, and goes on doing it while this process is away.
 */
export class Spending {
  readonly #run: LimitedRun;
  /** By agent. The journal has a child's cost only once it has ended. */
  readonly #atWork = new Map<number, number>();
  #noteLocalChild = () => {};
  readonly #spentLocally = new Promise<void>((resolve) => {
    this.#noteLocalChild = resolve;
  });

  constructor(run: LimitedRun) {
    this.#run = run;
  }

  /** What the cluster needs to know to keep the limit. */
  get account(): SpawnRequest["run"] {
    const { plan, journal } = this.#run;
    const firstRun = plan.replay.chain?.firstRunId;
    return { run: journal.state.runId, firstRun, maxRunCostUsd: plan.limits.maxCostUsd };
  }

  /** For an agent's next child. Throws if nothing is left. */
  budgetFor(agent: number, spawner: Spawner): Budget | undefined {
    const usd = this.#left();
    if (usd === undefined) return undefined;
    if (usd <= 0) throw this.#overLimit();
    if (spawner.local || this.#run.plan.replay.chain?.hasLocalCost) this.#noteLocalChild();
    const onCost = (costUsd: number | undefined) => {
      if (costUsd !== undefined) this.#atWork.set(agent, costUsd);
      this.enforce({ costUsd }, spawner);
    };
    return { usd, onCost, spentLocally: this.#spentLocally };
  }

  /** Stops counting an agent's child as at work, and gives what it last reported. */
  release(agent: number): number | undefined {
    const costUsd = this.#atWork.get(agent);
    this.#atWork.delete(agent);
    return costUsd;
  }

  enforce({ costUsd, tokens, error, atSharedLimit }: Partial<Reply>, { local }: Spawner): void {
    if (error && atSharedLimit) this.#run.fail(new RunAtLimit(error.code, error.message));
    const left = this.#left();
    if (left === undefined) return;
    // A leaf also has a limit of its own, and is bounded by its tokens if its model has no price.
    if (left < 0 || (local && error?.code === "cost_limit")) this.#run.fail(this.#overLimit());
    else if (local && costUsd === undefined && (tokens || !error)) {
      const message = "The harness does not know its model's price, so --max-cost cannot hold.";
      this.#run.fail(new PromoteError("cost_unreported", message));
    }
  }

  #spent(): number {
    const { journal, plan } = this.#run;
    const ended = (journal.state.costUsd ?? 0) + (plan.replay.chain?.costUsd ?? 0);
    return [...this.#atWork.values()].reduce((sum, costUsd) => sum + costUsd, ended);
  }

  #left(): number | undefined {
    const { maxCostUsd } = this.#run.plan.limits;
    // Rounded, so that 0.1 + 0.2 is not over a limit of 0.3.
    return maxCostUsd && Number((maxCostUsd - this.#spent()).toFixed(6));
  }

  #overLimit(): PromoteError {
    const [spent, limit] = [this.#spent(), this.#run.plan.limits.maxCostUsd].map(formatCost);
    return new RunAtLimit("cost_limit", `The run has spent ${spent}, and its limit is ${limit}.`);
  }
}
