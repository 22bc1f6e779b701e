import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { readJournal } from "./read.ts";
import { findRun, journalFile, listRuns, type RunList } from "./runs.ts";
import { isOpen, type RunState } from "./state.ts";
import type { RunSummary } from "./summary.ts";

const FOLLOW_MS = 500;

/** Where runs are read: a project's folder, or a cluster (cluster-runs.ts). Keep one, as it caches. */
export interface RunSource {
  list(): Promise<RunList>;
  /** Takes an id, a part that only one id has, or `last`. Throws `run_not_found`. */
  find(wanted: string): Promise<RunState>;
  /** Takes a whole id. */
  read(runId: string): Promise<RunState | undefined>;
}

export function localRuns(root: string): RunSource {
  const summaries = new Map<string, RunSummary>();
  return {
    list: () => listRuns(root, summaries),
    find: (wanted) => findRun(root, wanted),
    async read(runId) {
      const file = journalFile(root, runId);
      return existsSync(file) ? readJournal(file) : undefined;
    },
  };
}

/** Gives a run's state now, and then twice a second. The last is that of its end. */
export async function* followRun(
  source: RunSource,
  wanted: string,
  signal?: AbortSignal,
): AsyncGenerator<RunState> {
  let run = await source.find(wanted);
  yield run;
  while (isOpen(run)) {
    await sleep(FOLLOW_MS, undefined, { signal });
    run = await source.find(run.runId);
    yield run;
  }
}
