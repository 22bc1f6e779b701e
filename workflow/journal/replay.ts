import { existsSync } from "node:fs";
import { PromoteError } from "../../core/error.ts";
import { readJournal } from "./read.ts";
import { findRun, journalFile } from "./runs.ts";
import { type AgentState, isOpen, type RunState } from "./state.ts";

/** What earlier runs leave to this one, by agent key. */
export interface Replay {
  from?: Pick<RunState, "runId" | "harness" | "digest">;
  finished: Map<string, AgentState>;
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
  for (const earlier of await lineage(root, run)) {
    for (const agent of earlier.agents) remember(replay, agent, earlier.runId);
  }
  return { ...replay, from: run };
}

function remember({ finished, unfinished }: Replay, agent: AgentState, runId: string): void {
  // The first child did the task and has the patch. Later ones only restate its reply.
  const [first] = agent.attempts;
  const wasRestating =
    first?.error?.code === "schema_unmet" && agent.error?.code !== "schema_unmet";
  if (agent.status === "succeeded") {
    finished.set(agent.key, { ...agent, replayedFrom: agent.replayedFrom ?? runId });
  } else if (first?.childId && (!first.error || wasRestating)) {
    unfinished.set(agent.key, first.childId);
  } else if (first) unfinished.delete(agent.key);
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
