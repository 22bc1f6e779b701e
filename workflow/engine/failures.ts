import { AsyncLocalStorage } from "node:async_hooks";
import { PromoteError } from "../../core/error.ts";
import type { AgentState, RunState } from "../journal/state.ts";

/** Decides whether a script that has returned did so on failures alone. */
export class Failures {
  readonly #fanOut = new AsyncLocalStorage<Set<number>>();
  /** The numbers of the agents of each outermost `parallel` and `pipeline`. */
  readonly #fanOuts: Set<number>[] = [];

  /** One within another is a part of it, so that one item's failure is not the whole run's. */
  inFanOut<T>(body: () => T): T {
    if (this.#fanOut.getStore()) return body();
    const members = new Set<number>();
    this.#fanOuts.push(members);
    return this.#fanOut.run(members, body);
  }

  /** Call it where the script asks for the agent. */
  add(agent: number): void {
    this.#fanOut.getStore()?.add(agent);
  }

  /** Gives an error if no agent of the run, or of one of its fan-outs, did its work, or if work was lost. */
  check({ agents }: RunState): PromoteError | undefined {
    const taskOf = ({ entry, prompt }: AgentState) => `${entry} ${prompt}`;
    const done = new Set(agents.filter(({ status }) => status === "succeeded").map(taskOf));
    // A task that another agent has done was retried. An agent that is still open was abandoned.
    const isLost = (group: AgentState[]) =>
      group.some(({ status }) => status === "failed") &&
      !group.some((agent) => done.has(taskOf(agent)));
    if (isLost(agents)) return errorFor(agents, "the run");
    const lost = this.#fanOuts
      .map((members) => [...members].flatMap((number) => agents[number - 1] ?? []))
      .find(isLost);
    if (lost) return errorFor(lost, "a parallel() or pipeline()");
    const left = agents.find((agent) => agent.leftWork && isLost([agent]));
    const message = `Some of the work of agent #${left?.agent} did not come back. ${left?.error?.message}`;
    return left && new PromoteError("checkout_failed", message);
  }
}

function errorFor(agents: AgentState[], subject: string): PromoteError {
  const failed = agents.filter(({ status }) => status === "failed");
  const [first] = failed;
  return new PromoteError(
    "agents_failed",
    `No agent of ${subject} succeeded, and ${failed.length} failed. The first was #${first?.agent}: ${first?.error?.message}`,
  );
}
