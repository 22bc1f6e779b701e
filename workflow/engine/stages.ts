import { AsyncLocalStorage } from "node:async_hooks";
import type { Fields } from "../journal/events.ts";
import { addCost } from "../journal/state.ts";
import { failureOf, type Run } from "./run.ts";

export interface OpenStage {
  number: number;
  name: string;
  parent?: OpenStage;
  startedAt: number;
  costUsd?: number;
}

type Ending = Pick<Fields<"stage.end">, "status" | "result" | "error">;

/** Knows which stage a call is made in, also while several stages of a pipeline overlap. */
export class Stages {
  readonly #run: Run;
  readonly #scope = new AsyncLocalStorage<OpenStage>();
  readonly #open = new Set<OpenStage>();
  /** Those that only an agent's `stage` option names. They last as long as the run. */
  readonly #named = new Map<string, OpenStage>();
  #marked?: OpenStage;
  #count = 0;

  constructor(run: Run) {
    this.#run = run;
  }

  async within<T>(name: string, body: () => T | Promise<T>): Promise<T> {
    const stage = this.#start(name, this.#scope.getStore());
    try {
      const result = await this.#scope.run(stage, body);
      this.#end(stage, { status: "succeeded", result: asJson(result) });
      return result;
    } catch (error) {
      this.#end(stage, { status: "failed", error: failureOf(error) });
      throw error;
    }
  }

  mark(name: string): void {
    if (this.#marked) this.#end(this.#marked, { status: "succeeded" });
    this.#marked = this.#start(name);
  }

  forAgent(name: string | undefined): OpenStage | undefined {
    const current = this.#scope.getStore() ?? this.#marked;
    if (name === undefined || name === current?.name) return current;
    if (!this.#named.has(name)) this.#named.set(name, this.#start(name));
    return this.#named.get(name);
  }

  charge(stage: OpenStage | undefined, costUsd: number | undefined): void {
    for (let each = stage; each; each = each.parent) each.costUsd = addCost(each.costUsd, costUsd);
  }

  endAll(status: Ending["status"]): void {
    for (const stage of this.#open) this.#end(stage, { status });
  }

  #start(name: string, parent?: OpenStage): OpenStage {
    const stage = { number: ++this.#count, name, parent, startedAt: Date.now() };
    this.#open.add(stage);
    this.#run.journal.append({ type: "stage.start", stage: stage.number, name });
    return stage;
  }

  #end(stage: OpenStage, ending: Ending): void {
    if (!this.#open.delete(stage)) return;
    const { number, costUsd, startedAt } = stage;
    const durationMs = Date.now() - startedAt;
    this.#run.journal.append({ type: "stage.end", stage: number, durationMs, costUsd, ...ending });
  }
}

/** A stage may pass anything to the next. Only what JSON can hold is journaled. */
function asJson(value: unknown): unknown {
  try {
    return JSON.parse(JSON.stringify(value));
  } catch {
    return undefined;
  }
}
