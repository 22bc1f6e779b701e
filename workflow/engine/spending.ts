import { PromoteError } from "../../core/error.ts";
import { formatCost } from "../journal/summary.ts";
import type { Budget, Reply } from "../spawners/spawner.ts";

/** What the limit needs to know of a run. */
interface LimitedRun {
  plan: { limits: { maxCostUsd?: number } };
  journal: { state: { costUsd?: number } };
  fail(error: PromoteError): void;
}

/** Holds a run to --max-cost, counting what the children at work have spent so far. */
export class Spending {
  readonly #run: LimitedRun;
  /** By agent. The journal has a child's cost only once it has ended. */
  readonly #atWork = new Map<number, number>();

  constructor(run: LimitedRun) {
    this.#run = run;
  }

  /** For an agent's next child. Throws if nothing is left. */
  budgetFor(agent: number): Budget | undefined {
    const usd = this.#left();
    if (usd === undefined) return undefined;
    if (usd <= 0) throw this.#overLimit();
    const onCost = (costUsd: number | undefined) => {
      if (costUsd !== undefined) this.#atWork.set(agent, costUsd);
      this.enforce({ costUsd });
    };
    return { usd, onCost };
  }

  /** Stops counting an agent's child as at work, and gives what it last reported. */
  release(agent: number): number | undefined {
    const costUsd = this.#atWork.get(agent);
    this.#atWork.delete(agent);
    return costUsd;
  }

  enforce({ costUsd, tokens, error }: Partial<Reply>): void {
    const left = this.#left();
    if (left === undefined) return;
    if (left < 0 || error?.code === "cost_limit") this.#run.fail(this.#overLimit());
    else if (costUsd === undefined && (tokens || !error)) {
      const message = "The harness does not know its model's price, so --max-cost cannot hold.";
      this.#run.fail(new PromoteError("cost_unreported", message));
    }
  }

  #spent(): number {
    const ended = this.#run.journal.state.costUsd ?? 0;
    return [...this.#atWork.values()].reduce((sum, costUsd) => sum + costUsd, ended);
  }

  #left(): number | undefined {
    const { maxCostUsd } = this.#run.plan.limits;
    // Rounded, so that 0.1 + 0.2 is not over a limit of 0.3.
    return maxCostUsd && Number((maxCostUsd - this.#spent()).toFixed(6));
  }

  #overLimit(): PromoteError {
    const [spent, limit] = [this.#spent(), this.#run.plan.limits.maxCostUsd].map(formatCost);
    return new PromoteError("cost_limit", `The run has spent ${spent}, and its limit is ${limit}.`);
  }
}
