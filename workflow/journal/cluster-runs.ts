import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { hasReason, PromoteError } from "../../core/error.ts";
import type { JobsClient } from "../../core/jobs/client.ts";
import { type RunRecord, runIdSchema, statusOfRun } from "../../core/jobs/schema.ts";
import { JOURNAL_VERSION, type JournalEvent } from "./events.ts";
import { parseLines } from "./read.ts";
import type { RunList } from "./runs.ts";
import type { RunSource } from "./source.ts";
import {
  applyEvent,
  initialState,
  isOpen,
  type Observer,
  type RunState,
  statusAfterCrash,
} from "./state.ts";
import { type RunSummary, summarize } from "./summary.ts";

/** A journal, as far as it has been read. */
interface Reading {
  lines: number;
  run?: RunState;
}

/** Detached and scheduled runs. Reading one again fetches only what its journal has gained. */
export class ClusterRuns implements RunSource {
  readonly #jobs: JobsClient;
  readonly #observe?: Observer;
  readonly #readings = new LRUCache<string, Reading>({ max: 8 });
  readonly #inTurn = pLimit(1);

  /** `observe` gets each event of a run that is read, once. */
  constructor(jobs: JobsClient, observe?: Observer) {
    this.#jobs = jobs;
    this.#observe = observe;
  }

  async list(): Promise<RunList> {
    return { runs: (await this.#jobs.list()).map(summarizeRecord), unreadable: [] };
  }

  async find(wanted: string): Promise<RunState> {
    const runId = await this.idOf(wanted);
    return this.#inTurn(() => this.#catchUp(runId));
  }

  read(runId: string): Promise<RunState | undefined> {
    return this.find(runId).catch((error) => {
      if (hasReason(error, "run_not_found")) return undefined;
      throw error;
    });
  }

  async idOf(wanted: string): Promise<string> {
    if (runIdSchema.safeParse(wanted).success) return wanted;
    const ids = (await this.#jobs.list()).map(({ runId }) => runId);
    const matches = wanted === "last" ? ids.slice(0, 1) : ids.filter((id) => id.includes(wanted));
    const [id] = matches;
    if (id && matches.length === 1) return id;
    const problem = id ? `${matches.length} runs match` : "No run matches";
    throw new PromoteError("run_not_found", `${problem} "${wanted}" in the cluster.`);
  }

  async #catchUp(runId: string): Promise<RunState> {
    const reading = this.#readings.get(runId) ?? { lines: 0 };
    const { run: record, lines } = await this.#jobs.journal(runId, reading.lines);
    const events = parseLines(lines, `the journal of run ${runId}`);
    if (record.trimmed) return remainsOf(record, events);
    for (const event of events) {
      if (event.type === "run.start") {
        const { type, at, ...start } = event;
        reading.run = initialState(start, at);
      } else if (reading.run) applyEvent(reading.run, event);
      if (reading.run) this.#observe?.(event, reading.run);
    }
    reading.lines += lines.length;
    this.#readings.set(runId, reading);
    return withRecord(reading.run ?? stateBeforeStart(record), record);
  }
}

export function summarizeRecord(record: RunRecord): RunSummary {
  const summary = summarize(withRecord(stateBeforeStart(record), record));
  const agents = { ...summary.agents, ...record.progress?.agents };
  if (record.ending) {
    const status = leftOpenStatus(record);
    agents[status] += agents.running;
    agents[status === "crashed" ? "unstarted" : status] += agents.queued;
    agents.running = 0;
    agents.queued = 0;
  }
  const { costUsd, failedStages = 0 } = record.progress ?? {};
  return { ...summary, agents, costUsd, failedStages };
}

function stateBeforeStart(record: RunRecord): RunState {
  const { runId, name, script, digest, resumedFrom, createdAt } = record;
  const start = { runId, name, script, digest, resumedFrom, harness: "leaf", pid: 0 };
  return initialState({ version: JOURNAL_VERSION, ...start }, createdAt);
}

function remainsOf(record: RunRecord, events: JournalEvent[]): RunState {
  const run = stateBeforeStart(record);
  for (const event of events) if (event.type === "run.end") applyEvent(run, event);
  const message = "The run's agents were dropped from its journal, to make room in Redis.";
  run.logs.push({ at: run.updatedAt, level: "warning", message });
  return withRecord(run, record);
}

/** The record knows what a journal cannot: that the run has no pod, or was ended from outside. */
function withRecord(run: RunState, record: RunRecord): RunState {
  const { job, schedule, pods, waiting, trimmed, ending } = record;
  const state = {
    ...run,
    script: record.script,
    cluster: { job, schedule, pods, waiting, trimmed },
  };
  if (!isOpen(run)) return state;
  if (!ending) return { ...state, status: statusOfRun(record) };
  const left = leftOpenStatus(record);
  const agents = run.agents.map((agent) =>
    isOpen(agent)
      ? { ...agent, status: left === "crashed" ? statusAfterCrash(agent) : left }
      : agent,
  );
  return { ...state, agents, status: ending.status, error: ending.error, updatedAt: ending.at };
}

function leftOpenStatus({ ending }: RunRecord): "cancelled" | "crashed" {
  return ending?.status === "cancelled" ? "cancelled" : "crashed";
}
