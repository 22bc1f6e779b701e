import { formatDuration } from "../journal/summary.ts";
import type { Reply, Spawner, SpawnRequest } from "../spawners/spawner.ts";
import type { Call } from "./call.ts";
import type { Run } from "./run.ts";
import type { Gate, Rejection } from "./schema.ts";

/** An agent that has been admitted. */
export interface Job extends Call {
  number: number;
  spawner: Spawner;
  gate?: Gate;
  earlierChild?: string;
  charge(costUsd?: number): void;
}

export interface Outcome
  extends Pick<Reply, "error" | "childId" | "findings" | "patch" | "otherWork" | "leftWork"> {
  result?: unknown;
}

type Place = Pick<SpawnRequest, "cwd" | "note" | "env" | "startPatches">;

const DEFAULT_ATTEMPTS = 3;

/** Takes from an agent's options all that would set its task going again. */
const RESTATING = { entry: undefined, repoUrl: undefined, ref: undefined, subagents: undefined };

/**
 * Only the first child does the task, because it may act. Further ones restate its reply until
 * that passes the schema. Other failures are final.
 */
export async function attemptAgent(
  run: Run,
  job: Job,
  { cwd, note, env, startPatches }: Place = { cwd: run.plan.cwd, env: {} },
): Promise<Outcome> {
  const { gate, options } = job;
  let first: Reply | undefined;
  let rejected: Rejection[] | undefined;
  for (let attempt = 1; ; attempt++) {
    const prompt = gate?.ask(job.prompt, rejected) ?? job.prompt;
    const startedAt = Date.now();
    const startedAs = run.journal.state.agents[job.number - 1]?.attempts[attempt - 1]?.childId;
    const reply = first
      ? await spawnOnce(
          run,
          { ...job, options: { ...options, ...RESTATING } },
          { prompt, cwd, env, startedAs, withoutTools: true },
        )
      : await spawnOnce(run, job, {
          prompt,
          cwd,
          note,
          env,
          startPatches,
          startedAs,
          earlierChild: job.earlierChild,
        });
    first ??= reply;
    const { text, childId } = reply;
    const { result, error } = outcomeOf(reply, gate);
    recordAttempt(run, job, { ...reply, error }, Date.now() - startedAt);
    run.spending.enforce(reply, job.spawner);

    const again = error?.code === "schema_unmet" && !run.signal.aborted;
    if (!again || attempt >= (options.maxAttempts ?? DEFAULT_ATTEMPTS)) {
      const { findings, patch, otherWork, leftWork } = first;
      return { result, error, childId, findings, patch, otherWork, leftWork };
    }
    // The first reply always stays: a restatement may have left things out.
    rejected = [...(rejected?.slice(0, 1) ?? []), { text, problem: error.message }];
  }
}

function recordAttempt(run: Run, job: Job, reply: Reply, durationMs: number): void {
  const reported = run.spending.release(job.number);
  const { text, childId, costUsd = reported, tokens, denied, error } = reply;
  job.charge(costUsd);
  run.journal.append({
    type: "attempt.end",
    agent: job.number,
    childId,
    durationMs,
    // A leaf that is reattached to did its waiting before this attempt began.
    queuedMs: reply.queuedMs && Math.min(reply.queuedMs, durationMs),
    costUsd,
    tokens,
    denied: denied?.length ? denied : undefined,
    error,
    text: error && text,
  });
  for (const warning of reply.warnings ?? []) run.log("warning", `#${job.number}: ${warning}`);
}

async function spawnOnce(
  run: Run,
  { number, options, spawner }: Job,
  request: Place & Pick<SpawnRequest, "prompt" | "earlierChild" | "startedAs" | "withoutTools">,
): Promise<Reply> {
  const budget = run.spending.budgetFor(number, spawner);
  run.signal.throwIfAborted();

  const child = new AbortController();
  const stop = () => child.abort(run.signal.reason);
  // Only the cluster knows when a leaf leaves the queue, so it keeps a leaf's time.
  const timer = spawner.local ? setTimeout(stop, options.timeoutMs) : undefined;
  run.signal.addEventListener("abort", stop);
  try {
    const onStart = (childId?: string) => {
      run.journal.append({ type: "attempt.start", agent: number, childId });
      return run.journal.stored();
    };
    const { signal } = child;
    const reply = await spawner.spawn({
      ...request,
      options,
      run: run.spending.account,
      budget,
      onStart,
      signal,
    });
    // A reply that arrived whole is kept, however late, so that a resume need not pay for it again.
    if (!reply.error || !(signal.aborted || reply.error.code === "timed_out")) return reply;
    const error: Reply["error"] = run.signal.aborted
      ? { code: "run_cancelled", message: "The run ended first." }
      : { code: "agent_timeout", message: `No reply in ${formatDuration(options.timeoutMs)}.` };
    return { ...reply, error };
  } finally {
    clearTimeout(timer);
    run.signal.removeEventListener("abort", stop);
  }
}

function outcomeOf({ text, error }: Reply, gate: Gate | undefined): Outcome {
  if (error) return { error };
  const checked = gate?.check(text) ?? { value: text };
  if ("value" in checked) return { result: checked.value };
  return { error: { code: "schema_unmet", message: checked.problem } };
}
