import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { hasReason, PromoteError } from "../../core/error.ts";
import { namesIn } from "../project.ts";
import { readJournal } from "./read.ts";
import type { RunState } from "./state.ts";
import { type RunSummary, summarize } from "./summary.ts";

export function runsDir(root: string): string {
  return join(root, ".promote", "workflows");
}

export function journalFile(root: string, runId: string): string {
  return join(runsDir(root), runId, "journal.jsonl");
}

function runIds(root: string): string[] {
  return namesIn(runsDir(root)).filter((id) => existsSync(journalFile(root, id)));
}

/** Whether `findRun` has any candidate. */
export function hasRun(root: string, wanted: string): boolean {
  return runIds(root).some((id) => wanted === "last" || id.includes(wanted));
}

/** Takes an id, a part that only one id has, or `last`. */
export async function findRun(root: string, wanted: string): Promise<RunState> {
  const ids = runIds(root);
  const matches =
    wanted === "last" ? await latest(root, ids) : ids.filter((id) => id.includes(wanted));
  const [id] = matches;
  if (id && matches.length === 1) return readJournal(journalFile(root, id));
  const problem = id ? `${matches.length} runs match` : "No run matches";
  throw new PromoteError("run_not_found", `${problem} "${wanted}" in ${runsDir(root)}.`);
}

export interface RunList {
  /** Newest first. */
  runs: RunSummary[];
  /** One message for each journal that cannot be read. */
  unreadable: string[];
}

/** With a `cache` from an earlier call, runs that have ended are not read again. */
export async function listRuns(
  root: string,
  cache = new Map<string, RunSummary>(),
  ids = runIds(root),
): Promise<RunList> {
  const list: RunList = { runs: [], unreadable: [] };
  for (const id of ids) {
    try {
      const file = journalFile(root, id);
      const version = `${id} ${statSync(file).size}`;
      const run = cache.get(version) ?? summarize(await readJournal(file));
      if (run.status !== "running" && run.status !== "crashed") cache.set(version, run);
      list.runs.push(run);
    } catch (error) {
      if (!hasReason(error, "journal_unreadable")) throw error;
      list.unreadable.push(error.message);
    }
  }
  list.runs.sort((a, b) => b.startedAt - a.startedAt);
  return list;
}

/** Ids order runs only to the second. */
async function latest(root: string, ids: string[]): Promise<string[]> {
  const second =
    ids
      .toSorted()
      .at(-1)
      ?.replace(/[^-]*$/, "") ?? "";
  const candidates = ids.filter((id) => id.startsWith(second));
  if (candidates.length < 2) return candidates;
  const { runs } = await listRuns(root, undefined, candidates);
  return runs.slice(0, 1).map(({ runId }) => runId);
}
