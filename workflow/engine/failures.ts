import { AsyncLocalStorage } from "node:async_hooks";
import { PromoteError } from "../../core/error.ts";
import type { AgentOptions } from "../api.ts";
import type { AgentState, RunState } from "../journal/state.ts";

/** Decides whether a script that has returned did so on failures alone. */
export class Failures {
  readonly #fanOut = new AsyncLocalStorage<Set<number>>();
  /** The numbers of the agents of each outermost `parallel` and `pipeline`. */
  readonly #fanOuts: Set<number>[] = [];
  /** What each agent was asked to do, and where. A retry may use another model. */
  readonly #tasks = new Map<number, string>();

  /** One within another is a part of it, so that one item's failure is not the whole run's. */
  inFanOut<T>(body: () => T): T {
    if (this.#fanOut.getStore()) return body();
    const members = new Set<number>();
    this.#fanOuts.push(members);
    return this.#fanOut.run(members, body);
  }

  /** Call it where the script asks for the agent. */
  add(agent: number, prompt: string, { entry, repoUrl, ref }: AgentOptions): void {
    this.#tasks.set(agent, JSON.stringify([entry, prompt, repoUrl, ref]));
    this.#fanOut.getStore()?.add(agent);
  }

  /** Gives an error if no agent of the run, or of one of its fan-outs, did its work, or if work was lost. */
  check({ agents }: RunState): PromoteError | undefined {
    const retried = this.#retriedWithSuccess(agents);
    // An agent that is still open was abandoned.
    const isLost = (group: AgentState[]) =>
      group.some(({ status }) => status === "failed") &&
      !group.some((agent) => agent.status === "succeeded" || retried.has(agent));
    if (isLost(agents)) return errorFor(agents, "the run");
    const lost = this.#fanOuts
      .map((members) => [...members].flatMap((number) => agents[number - 1] ?? []))
      .find(isLost);
    if (lost) return errorFor(lost, "a parallel() or pipeline()");
    const left = agents.find((agent) => agent.leftWork && isLost([agent]));
    const message = `Some of the work of agent #${left?.agent} did not come back. ${left?.error?.message}`;
    return left && new PromoteError("checkout_failed", message);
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

function errorFor(agents: AgentState[], subject: string): PromoteError {
  const failed = agents.filter(({ status }) => status === "failed");
  const [first] = failed;
  return new PromoteError(
    "agents_failed",
    `No agent of ${subject} succeeded, and ${failed.length} failed. The first was #${first?.agent}: ${first?.error?.message}`,
  );
}
