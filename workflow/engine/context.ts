import { format } from "node:util";
import { PromoteError } from "../../core/error.ts";
import type { Step, WorkflowContext } from "../api.ts";
import type { Agents } from "./agents.ts";
import { failureOf, never, type Run } from "./run.ts";
import type { Stages } from "./stages.ts";

/** What a script is called with. */
export function createContext(run: Run, agents: Agents, stages: Stages): WorkflowContext<unknown> {
  const misuse = (message: string) => {
    run.fail(new PromoteError("script_invalid", message));
    return never();
  };

  const orNull = async (task: () => unknown) => {
    try {
      return await task();
    } catch (error) {
      // An agent's failure is in the journal already, and a mistake in the script must be too.
      if (!(error instanceof PromoteError)) {
        run.log("warning", `A task threw, and gives null: ${failureOf(error).message}`);
      }
      return null;
    }
  };

  const agent = (prompt: unknown, options?: unknown) => {
    const reply = agents.call(prompt, options);
    // A script may start several agents and only then await each, after one has already failed.
    reply.catch(() => {});
    return reply;
  };

  const parallel = (tasks: unknown) =>
    areFunctions(tasks)
      ? run.failures.fanOut(tasks.map((task) => () => orNull(task)))
      : misuse("parallel() takes a list of functions, such as [() => agent(…)].");

  const pipeline = (items: unknown, ...steps: unknown[]) =>
    Array.isArray(items) && areFunctions(steps)
      ? parallel(items.map((item, index) => () => through(steps, item, index)))
      : misuse("pipeline() takes a list, and then functions.");

  const stage = (name: unknown, body?: unknown) => {
    if (typeof name !== "string" || !name || !(body === undefined || typeof body === "function")) {
      return misuse("stage() takes a name, and then a function.");
    }
    return body ? stages.within(name, body as () => unknown) : stages.mark(name);
  };

  return {
    agent,
    parallel,
    pipeline,
    stage,
    log: (...parts) => run.log("info", format(...parts)),
    args: run.plan.args,
  } as WorkflowContext<unknown>;
}

async function through(steps: Step<unknown, unknown, unknown>[], item: unknown, index: number) {
  let value = item;
  for (const step of steps) {
    value = await step(value, item, index);
    if (value === null) break;
  }
  return value;
}

function areFunctions(list: unknown): list is (() => unknown)[] {
  return Array.isArray(list) && list.every((each) => typeof each === "function");
}
