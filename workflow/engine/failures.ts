import { AsyncLocalStorage } from "node:async_hooks";
import { PromoteError } from "../../core/error.ts";
import { isOfKind } from "../../core/reasons/index.ts";
import type { AgentOptions } from "../api.ts";
import type { AgentState, RunState } from "../journal/state.ts";

/** One task of a `parallel`, or one item of a `pipeline`. */
interface Item {
  agents: number[];
  result?: unknown;
}

/** Decides whether a script that has returned did so on failures alone. */
export class Failures {
  readonly #item = new AsyncLocalStorage<Item>();
  /** The items of each outermost `parallel` and `pipeline`. */
  readonly #fanOuts: Item[][] = [];
  /** What each agent was asked to do, and where. A retry may use another model. */
  readonly #tasks = new Map<number, string>();

  /** Runs the tasks at once. One fan-out within another is a part of it, so that one item's failure is not the whole run's. */
  fanOut(tasks: (() => Promise<unknown>)[]): Promise<unknown[]> {
    if (this.#item.getStore()) return Promise.all(tasks.map((task) => task()));
    const items: Item[] = [];
    this.#fanOuts.push(items);
    return Promise.all(
      tasks.map(async (task) => {
        const item: Item = { agents: [] };
        items.push(item);
        item.result = await this.#item.run(item, task);
        return item.result;
      }),
    );
  }

  /** Call it where the script asks for the agent. */
  add(agent: number, prompt: string, { entry, repoUrl, ref }: AgentOptions): void {
    this.#tasks.set(agent, JSON.stringify([entry, prompt, repoUrl, ref]));
    this.#item.getStore()?.agents.push(agent);
  }

  /** Gives an error if no agent of the run, or of one of its fan-outs, did its work, or if work was stopped or lost. */
  check({ agents }: RunState): PromoteError | undefined {
    const retried = this.#retriedWithSuccess(agents);
    // An agent that is still open was abandoned.
    const isLost = (group: AgentState[]) =>
      group.some(({ status }) => status === "failed") &&
      !group.some((agent) => agent.status === "succeeded" || retried.has(agent));
    if (isLost(agents)) return errorFor(agents, "No agent of the run succeeded");
    const agentsOf = (item: Item) => item.agents.flatMap((number) => agents[number - 1] ?? []);
    // Its earlier steps may have succeeded, but nothing came of them.
    const endedOnFailure = (item: Item) => item.result === null && isLost(agentsOf(item).slice(-1));
    for (const items of this.#fanOuts) {
      const members = items.flatMap(agentsOf);
      if (isLost(members))
        return errorFor(members, "No agent of a parallel() or pipeline() succeeded");
      if (items.length > 0 && items.every(endedOnFailure)) {
        return errorFor(members, "No item of a parallel() or pipeline() got past its last agent");
      }
    }
    const stopped = agents.filter(
      (agent) => isOfKind(agent.error?.code, "stopped") && isLost([agent]),
    );
    if (stopped.length > 0) return errorFor(stopped, "Leaves of the run were cancelled or revoked");
    const left = agents.find((agent) => agent.leftWork && isLost([agent]));
    if (!left) return undefined;
    const cause = left.error?.code;
    const isOfChanges = cause === "changes_conflict" || cause === "checkout_failed";
    const message = `Some of the work of agent #${left.agent} did not come back. ${left.error?.message}`;
    return new PromoteError(isOfChanges ? cause : "agents_failed", message);
  }

  /** The agents after whose end the script asked for the same task again, and got it done. */
  #retriedWithSuccess(agents: AgentState[]): Set<AgentState> {
    const taskOf = ({ agent }: AgentState) => this.#tasks.get(agent);
    const succeeded = agents.filter(({ status }) => status === "succeeded");
    const lastSuccess = new Map(succeeded.map((agent) => [taskOf(agent), agent]));
    return new Set(
      agents.filter((agent) => {
        const retry = lastSuccess.get(taskOf(agent));
        return retry && agent.endedAt !== undefined && retry.queuedAt >= agent.endedAt;
      }),
    );
  }
}

function errorFor(agents: AgentState[], problem: string): PromoteError {
  const failed = agents.filter(({ status }) => status === "failed");
  const [first] = failed;
  return new PromoteError(
    "agents_failed",
    `${problem}, and ${failed.length} failed. The first was #${first?.agent}: ${first?.error?.message}`,
  );
}
