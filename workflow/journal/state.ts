import type { RunRecord } from "../../core/jobs/schema.ts";
import type { Failure, Fields, JournalEvent } from "./events.ts";

/** When the engine dies, what was at work has `crashed`, and an agent that waited is `unstarted`. */
export type Status =
  "queued" | "running" | "succeeded" | "failed" | "cancelled" | "crashed" | "unstarted";

export interface Attempt extends Partial<Fields<"attempt.end">> {
  startedAt: number;
  endedAt?: number;
}

export interface AgentState
  extends Fields<"agent.start">,
    Partial<Omit<Fields<"agent.end">, "status" | "agent">> {
  status: Status;
  queuedAt: number;
  /** How long the script took to ask for it, since the last result before that. */
  pauseMs: number;
  endedAt?: number;
  attempts: Attempt[];
}

/** All that is known of a run. The terminal, the page and a resume each read this. */
export interface RunState extends Fields<"run.start"> {
  status: Status;
  startedAt: number;
  /** The time of the latest event, or of a crashed run's last sign of life. */
  updatedAt: number;
  costUsd?: number;
  result?: unknown;
  error?: Failure;
  checkout?: Fields<"checkout">;
  /** With a checkout: the changes of all its agents. */
  patch?: string;
  /** Stage names, in the order that they began. */
  stages: string[];
  /** The names of the stages that have not ended, by their numbers. */
  openStages: Record<number, string>;
  /** One for each time that a stage threw, even if the script went on. */
  stageFailures: (Failure & { stage: string })[];
  agents: AgentState[];
  /** The agents' numbers, in the order that they ended. */
  endOrder: number[];
  logs: (Fields<"log"> & { at: number })[];
  /** Present for a detached or scheduled run. */
  cluster?: Pick<RunRecord, "job" | "schedule" | "pods" | "waiting" | "trimmed">;
}

export type Observer = (event: JournalEvent, run: RunState) => void;

export function initialState(start: Fields<"run.start">, at: number): RunState {
  const empty = {
    stages: [],
    openStages: {},
    stageFailures: [],
    agents: [],
    endOrder: [],
    logs: [],
  };
  return { ...start, status: "running", startedAt: at, updatedAt: at, ...empty };
}

/** Undefined if the events do not start a run. */
export function stateOf([first, ...rest]: JournalEvent[]): RunState | undefined {
  if (first?.type !== "run.start") return undefined;
  const { type, at, ...start } = first;
  const run = initialState(start, at);
  for (const event of rest) applyEvent(run, event);
  return run;
}

export function applyEvent(run: RunState, event: JournalEvent): void {
  const { type, at, ...fields } = event;
  run.updatedAt = at;
  if (event.type === "log") run.logs.push({ at, level: event.level, message: event.message });
  else if (type === "run.end") Object.assign(run, fields);
  else if (type === "checkout") run.checkout = fields as Fields<"checkout">;
  else if (event.type === "stage.start" || event.type === "stage.end") applyToStage(run, event);
  else if (type === "agent.start") {
    const start = fields as Fields<"agent.start">;
    const lastEnded = run.agents[(run.endOrder.at(-1) ?? 0) - 1];
    const pauseMs = at - (lastEnded?.endedAt ?? run.startedAt);
    run.agents[start.agent - 1] = {
      ...start,
      status: "queued",
      queuedAt: at,
      pauseMs,
      attempts: [],
    };
  } else if ("agent" in event) applyToAgent(run, event);
}

function applyToStage(run: RunState, event: JournalEvent & { type: `stage.${string}` }): void {
  if (event.type === "stage.start") {
    run.openStages[event.stage] = event.name;
    if (!run.stages.includes(event.name)) run.stages.push(event.name);
    return;
  }
  const stage = run.openStages[event.stage];
  if (event.error && stage !== undefined) run.stageFailures.push({ ...event.error, stage });
  delete run.openStages[event.stage];
}

function applyToAgent(run: RunState, event: JournalEvent & { agent: number }): void {
  const { type, at, agent: number, ...fields } = event;
  const agent = run.agents[number - 1];
  if (!agent) return;
  if (event.type === "attempt.start") {
    agent.status = "running";
    agent.attempts.push({ startedAt: at, childId: event.childId });
  } else if (event.type === "attempt.end") {
    Object.assign(agent.attempts.at(-1) ?? {}, fields, { endedAt: at });
    agent.costUsd = addCost(agent.costUsd, event.costUsd);
    run.costUsd = addCost(run.costUsd, event.costUsd);
  } else {
    Object.assign(agent, fields, { endedAt: at });
    run.endOrder.push(number);
  }
}

/** Unknown until some part is known. */
export function addCost(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined ? b : a + (b ?? 0);
}

/** The status of an agent that was open when its engine died. */
export function statusAfterCrash({ attempts }: AgentState): Status {
  return attempts.length > 0 ? "crashed" : "unstarted";
}

export function isOpen({ status }: { status: Status }): boolean {
  return status === "queued" || status === "running";
}
