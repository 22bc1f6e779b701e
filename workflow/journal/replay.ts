import { PromoteError } from "../../core/error.ts";
import { isOfKind, isReason } from "../../core/reasons/index.ts";
import type { RunSource } from "./source.ts";
import { type AgentState, isOpen, type RunState } from "./state.ts";

export interface Finished extends AgentState {
  /** Its place, from 0, in the order in which the results arrived. */
  position: number;
}

/** What earlier runs leave to this one, by agent key. */
export interface Replay {
  from?: RunState;
  /** The run that began this chain of resumes, and what all its runs have spent. */
  chain?: { firstRunId: string; costUsd: number; hasLocalCost: boolean };
  finished: Map<string, Finished>;
  /** The ids of children whose end was never seen. A leaf may still be running. */
  unfinished: Map<string, string>;
}

export async function loadReplay(source: RunSource, from: string | undefined): Promise<Replay> {
  const replay: Replay = { finished: new Map(), unfinished: new Map() };
  if (from === undefined) return replay;
  const run = await source.find(from);
  if (isOpen(run)) {
    throw new PromoteError("run_active", `Run ${run.runId} is going on, in process ${run.pid}.`);
  }
  const runs = await lineage(source, run);
  for (const agent of runs.flatMap(({ agents }) => agents)) noteUnfinished(replay, agent);
  for (const earlier of runs.toReversed()) noteFinished(replay, earlier);
  const costUsd = runs.reduce((sum, each) => sum + (each.costUsd ?? 0), 0);
  const hasLocalCost = runs.some(({ agents }) =>
    agents.some((agent) => agent.harness !== "leaf" && agent.costUsd),
  );
  const chain = { firstRunId: (runs[0] ?? run).runId, costUsd, hasLocalCost };
  return { ...replay, from: run, chain };
}

/**
 * For a run that has lost its process. Nobody asked for a retry, so its failed agents are answered
 * from the journal too. Those that were at work are found there when the script asks for them.
 */
export function withOwnResults(replay: Replay, run: RunState): Replay {
  const own = run.endOrder
    .flatMap((number) => run.agents[number - 1] ?? [])
    .filter((agent) => agent.status === "succeeded" || hasFailedAlone(agent));
  const finished = new Map<string, Finished>();
  for (const agent of [...own, ...replay.finished.values()]) {
    if (!finished.has(agent.key)) finished.set(agent.key, { ...agent, position: finished.size });
  }
  return { ...replay, finished };
}

/**
 * A failure that may have been the whole run's, such as a refused leaf or a spent budget, is not
 * replayed. Its leaf is asked again, so that the failure has the same effect again.
 */
function hasFailedAlone({ status, attempts, error }: AgentState): boolean {
  const wasCutShort = error && isReason(error.code) && isOfKind(error.code, "cut_short");
  return status === "failed" && attempts.at(-1)?.endedAt !== undefined && !wasCutShort;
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
  // After a conflict the task is done again, on top of the changes that it ran into.
  const isUsable = (!first?.error || wasRestating) && agent.error?.code !== "changes_conflict";
  if (first?.childId && isUsable) unfinished.set(agent.key, first.childId);
  else if (first) unfinished.delete(agent.key);
}

/** Oldest first. A resume that died early has not copied all that its predecessor finished. */
async function lineage(source: RunSource, run: RunState): Promise<RunState[]> {
  const runs = [run];
  for (let id = run.resumedFrom; id; id = runs[0]?.resumedFrom) {
    const earlier = runs.some(({ runId }) => runId === id) ? undefined : await source.read(id);
    if (!earlier) break;
    runs.unshift(earlier);
  }
  return runs;
}
