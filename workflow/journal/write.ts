import { randomBytes } from "node:crypto";
import { runIdOf } from "../../core/jobs/schema.ts";
import { type Fields, JOURNAL_VERSION, type JournalEvent, type NewEvent } from "./events.ts";
import {
  type AgentState,
  applyEvent,
  initialState,
  type Observer,
  type RunState,
  stateOf,
} from "./state.ts";

/** Where a journal is kept: in a file, or in the cluster. */
export interface JournalStore {
  runId: string;
  /** What the run wrote before it lost its process. A new run has none. */
  earlier: JournalEvent[];
  /** `state` does not have the event yet. It is the same object every time. */
  write(event: JournalEvent, state: RunState): void;
  /** Resolves once all that has been written would outlast this process. */
  stored(): Promise<void>;
  heartbeat(): void;
  close(): void;
}

/**
 * A run's journal. A run that has lost its process runs its script again from the start, and goes
 * on in the same journal: its agents keep their numbers, and no event is written a second time.
 */
export class Journal {
  readonly state: RunState;
  readonly #store: JournalStore;
  readonly #observe: Observer;
  /** How often each of the earlier events has yet to come again. */
  readonly #written = new Map<string, number>();
  /** The earlier agents, by key, until the script asks for them again. */
  readonly #awaited: Map<string, AgentState>;
  #closed = false;

  constructor(
    store: JournalStore,
    run: Omit<Fields<"run.start">, "version" | "runId" | "pid">,
    observe: Observer,
  ) {
    const start = { version: JOURNAL_VERSION, runId: store.runId, ...run, pid: process.pid };
    this.state = stateOf(store.earlier) ?? initialState(start, Date.now());
    this.#store = store;
    this.#observe = observe;
    this.#awaited = new Map(this.state.agents.map((agent) => [agent.key, agent]));
    for (const identity of store.earlier.map(identityOf)) {
      this.#written.set(identity, (this.#written.get(identity) ?? 0) + 1);
    }
    this.append({ type: "run.start", ...start });
  }

  /** The number of the agent that the script is asking for. */
  numberFor(key: string): number {
    const earlier = this.#awaited.get(key);
    this.#awaited.delete(key);
    return earlier?.agent ?? this.state.agents.length + 1;
  }

  /** The agents of an earlier process that the script has not asked for in this one. */
  notAskedAgain(): AgentState[] {
    return [...this.#awaited.values()];
  }

  append(fields: NewEvent): void {
    // A script's timers can outlast its run.
    if (this.#closed || this.#isRepeat(fields)) return;
    const event = { at: Date.now(), ...fields };
    this.#store.write(event, this.state);
    applyEvent(this.state, event);
    this.#observe(event, this.state);
  }

  /** Await it before acting on an event, if a resume must know of the act. */
  stored(): Promise<void> {
    return this.#store.stored();
  }

  heartbeat(): void {
    this.#store.heartbeat();
  }

  close(): void {
    this.#closed = true;
    this.#store.close();
  }

  #isRepeat(event: NewEvent): boolean {
    if (this.#written.size === 0) return false;
    const identity = identityOf(event);
    const count = this.#written.get(identity) ?? 0;
    if (count > 0) this.#written.set(identity, count - 1);
    return count > 0;
  }
}

export function newRunId(): string {
  return runIdOf(new Date(), randomBytes(3).toString("hex"));
}

/** What stays the same when an event comes again, which its times and costs do not. */
function identityOf(event: NewEvent): string {
  const { type, agent, stage, childId, status, message } = event as Record<string, unknown>;
  return JSON.stringify([type, agent ?? stage, childId, status, message]);
}
