import { existsSync } from "node:fs";
import { PromoteError } from "../../core/error.ts";
import { readJournal } from "./read.ts";
import { findRun, journalFile } from "./runs.ts";
import { type AgentState, isOpen, type RunState } from "./state.ts";

export interface Finished extends AgentState {
  /** Its place, from 0, in the order in which the results arrived. */
  position: number;
}

/** What earlier runs leave to this one, by agent key. */
export interface Replay {
  from?: RunState;
  finished: Map<string, Finished>;
  /** The ids of children whose end was never seen. A leaf may still be running. */
  unfinished: Map<string, string>;
}

export async function loadReplay(root: string, from: string | undefined): Promise<Replay> {
  const replay: Replay = { finished: new Map(), unfinished: new Map() };
  if (from === undefined) return replay;
  const run = await findRun(root, from);
  if (isOpen(run)) {
    throw new PromoteError("run_active", `Run ${run.runId} is going on, in process ${run.pid}.`);
  }
  const runs = await lineage(root, run);
  for (const agent of runs.flatMap(({ agents }) => agents)) noteUnfinished(replay, agent);
  for (const earlier of runs.toReversed()) noteFinished(replay, earlier);
  return { ...replay, from: run };
}

/** Adds the run's results after those of the runs that resumed it. */
function noteFinished({ finished }: Replay, run: RunState): void {
  for (const agent of run.endOrder.map((number) => run.agents[number - 1])) {
    if (agent?.status !== "succeeded" || finished.has(agent.key)) continue;
    const replayedFrom = agent.replayedFrom ?? run.runId;
    finished.set(agent.key, { ...agent, replayedFrom, position: finished.size });
  }
}

function noteUnfinished({ unfinished }: Replay, agent: AgentState): void {
  // The first child did the task and has the patch. Later ones only restate its reply.
  const [first] = agent.attempts;
  const wasRestating =
    first?.error?.code === "schema_unmet" && agent.error?.code !== "schema_unmet";
  if (first?.childId && (!first.error || wasRestating)) unfinished.set(agent.key, first.childId);
  else if (first) unfinished.delete(agent.key);
}

/** Oldest first. A resume that died early has not copied all that its predecessor finished. */
async function lineage(root: string, run: RunState): Promise<RunState[]> {
  const runs = [run];
  for (let id = run.resumedFrom; id; id = runs[0]?.resumedFrom) {
    const file = journalFile(root, id);
    if (!existsSync(file) || runs.some(({ runId }) => runId === id)) break;
    runs.unshift(await readJournal(file));
  }
  return runs;
}
