import { once } from "node:events";
import { pathToFileURL } from "node:url";
import { hasReason, messageOf, PromoteError } from "../core/error.ts";
import { removePeersOf } from "./coord/peers.ts";
import { Agents } from "./engine/agents.ts";
import { createContext } from "./engine/context.ts";
import { failureOf, type Plan, Run } from "./engine/run.ts";
import { Stages } from "./engine/stages.ts";
import { JournalFile } from "./journal/file.ts";
import { type Replay, withOwnResults } from "./journal/replay.ts";
import { isOpen, type RunState } from "./journal/state.ts";
import { formatDuration } from "./journal/summary.ts";
import { Journal, type JournalStore, newRunId } from "./journal/write.ts";
import type { Script } from "./scripts/script.ts";

const HEARTBEAT_MS = 5000;

/** Runs a script to its end. Once this settles, none of its agents is left. */
export async function runWorkflow(
  given: Plan & { script: Script },
  store: JournalStore = new JournalFile(given.root, newRunId()),
): Promise<{ state: RunState; error?: PromoteError }> {
  const { script, args, harness, digest, options, replay } = given;
  const start = { name: script.name, script: script.path, args, harness, digest, options };
  const journal = new Journal(store, { ...start, resumedFrom: replay.from?.runId }, given.observe);
  const run = new Run({ ...given, replay: withOwnResults(replay, journal.state) }, journal);
  const stages = new Stages(run);
  const agents = new Agents(run, stages);
  const timers = startTimers(run, agents);
  if (replay.from) takeOver(run, replay.from);

  const { result, error: stoppedBy } = await runScript(script, run, agents, stages);
  await run.settled();
  const { patch, error: unmerged } = stoppedBy ? {} : await combineChanges(agents, script);
  for (const timer of timers) clearTimeout(timer);

  const error = stoppedBy ?? unmerged ?? run.failures.check(journal.state);
  warnOfFailures(run, error);
  const failed = hasReason(error, "run_cancelled") ? "cancelled" : "failed";
  const status = error ? failed : "succeeded";
  const { state } = journal;
  stages.endAll(status);
  journal.append({
    ...{ type: "run.end", status, result, patch, error: error && failureOf(error) },
    ...{ costUsd: state.costUsd, durationMs: Date.now() - state.startedAt },
  });
  journal.close();
  return { state, error };
}

function takeOver(run: Run, { runId, harness, digest }: NonNullable<Replay["from"]>): void {
  const { plan } = run;
  removePeersOf(plan.root, runId);
  if (plan.keptFlags?.length) run.log("notice", `As in run ${runId}: ${plan.keptFlags.join(" ")}`);
  const changed = [
    harness !== plan.harness && `--harness ${harness}`,
    digest && digest !== plan.digest && `--bundle ${digest}`,
  ].filter(Boolean);
  if (changed.length === 0) return;
  run.log("warning", `Run ${runId} had ${changed.join(" ")}. Without that, its agents run again.`);
}

function warnOfFailures(run: Run, error: PromoteError | undefined): void {
  const { agents } = run.journal.state;
  const failed = agents.filter(({ status }) => status === "failed");
  const leaves = failed
    .filter((agent) => agent.error?.code === "leaf_out_of_reach")
    .map(({ attempts }) => attempts.at(-1)?.childId);
  if (leaves.length > 0) {
    const message = `${leaves.length} of the run's leaves were not stopped, and may still be running. Resume the run to collect them, or stop them: promote leaves cancel ${leaves.join(" ")}`;
    run.log("warning", message);
  }
  if (error || failed.length === 0) return;
  run.log(
    "warning",
    `${failed.length} of ${agents.length} agents failed, so the result may be incomplete.`,
  );
}

function warnOfOtherPath(run: Run): void {
  const strays = run.journal.notAskedAgain();
  if (strays.length === 0) return;
  for (const { agent } of strays.filter(isOpen)) {
    run.journal.append({ type: "agent.end", agent, status: "cancelled", durationMs: 0 });
  }
  run.log(
    "warning",
    `After the run lost its pod, the script did not ask for ${strays.length} of its agents again, so their work may have been done twice. Keep the time and chance out of prompts.`,
  );
}

async function runScript(script: Script, run: Run, agents: Agents, stages: Stages) {
  const { signal } = run.plan;
  const stopped = once(run.signal, "abort");
  if (signal.aborted) run.fail(signal.reason);
  signal.addEventListener("abort", () => run.fail(signal.reason));
  try {
    const { repo, ref } = run.plan.options ?? {};
    if (repo) await agents.shareCheckout(repo, ref);
    const running = script.run(createContext(run, agents, stages), run);
    const returned = await Promise.race([running, stopped]);
    run.signal.throwIfAborted();
    const result: unknown = JSON.parse(toJson(returned));
    warnOfOtherPath(run);
    const abandoned = run.journal.state.agents.filter(isOpen).length;
    if (abandoned > 0) {
      run.log("warning", `The script returned without awaiting ${abandoned} of its agents.`);
    }
    run.fail(new PromoteError("run_cancelled", "The script has returned."));
    return { result };
  } catch (thrown) {
    run.fail(thrown);
    return { error: asPromoteError(run.signal.reason, script.path) };
  }
}

async function combineChanges(agents: Agents, { path }: Script) {
  try {
    return { patch: await agents.patch() };
  } catch (error) {
    return { error: asPromoteError(error, path) };
  }
}

function startTimers(run: Run, agents: Agents): NodeJS.Timeout[] {
  const beat = () => {
    try {
      run.journal.heartbeat();
      agents.heartbeat();
    } catch (error) {
      run.fail(new PromoteError("unwritable_file", `The heartbeat failed: ${messageOf(error)}`));
    }
  };
  const timers = [setInterval(beat, HEARTBEAT_MS).unref()];
  const { timeoutMs } = run.plan.limits;
  if (timeoutMs === undefined) return timers;
  const message = `The run took longer than ${formatDuration(timeoutMs)}.`;
  const leftMs = Math.max(0, run.journal.state.startedAt + timeoutMs - Date.now());
  return [...timers, setTimeout(() => run.fail(new PromoteError("run_timeout", message)), leftMs)];
}

function toJson(value: unknown): string {
  try {
    return JSON.stringify(value) ?? "null";
  } catch (error) {
    throw new PromoteError("script_failed", `The script's result is not JSON: ${messageOf(error)}`);
  }
}

function asPromoteError(error: unknown, scriptPath: string): PromoteError {
  if (error instanceof PromoteError) return error;
  const stack = String((error as Error)?.stack).replaceAll(
    pathToFileURL(scriptPath).href,
    scriptPath,
  );
  const line = /^:\d+/.exec(stack.split(scriptPath)[1] ?? "")?.[0] ?? "";
  const message = `${scriptPath}${line}: ${failureOf(error).message}`;
  return new PromoteError("script_failed", message, { cause: error });
}
