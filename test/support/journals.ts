/** The lines of a journal, for a run that would take too long to really run. Times are in seconds. */
export function journalOf(runId: string, startedAt: number, start = {}) {
  const events = [];
  const add = (seconds: number, type: string, fields = {}) =>
    void events.push({ at: startedAt + Math.round(seconds * 1000), type, ...fields });
  let [agents, stages] = [0, 0];
  const defaults = { name: "triage", script: "/home/ann/triage.mjs", harness: "claude" };
  add(0, "run.start", { version: 1, runId, pid: process.pid, ...defaults, ...start });
  return {
    add,
    stage(name: string, error?: string) {
      add(0, "stage.start", { stage: ++stages, name });
      const failure = error && { code: "script_failed", message: error };
      if (error)
        add(0, "stage.end", { stage: stages, status: "failed", durationMs: 1, error: failure });
    },
    /** Without `from` it waits, and without `to` it is still at work. */
    agent(label: string, { stage = "", from, to, error, denied, retried, ...more } = {}) {
      const { costUsd = 0.01, prompt = `Triage ${label}`, result = "Done.", queued = 0 } = more;
      const [agent, failure] = [++agents, error && { code: "agent_failed", message: error }];
      add(queued, "agent.start", { agent, key: label, stage, label, harness: "claude", prompt });
      if (from === undefined) return;
      add(from, "attempt.start", { agent });
      if (to === undefined) return;
      const durationMs = (to - from) * 1000;
      if (retried) {
        const unmet = { code: "schema_unmet", message: "The reply is not JSON." };
        add((from + to) / 2, "attempt.end", {
          agent,
          durationMs,
          error: unmet,
          text: "Looks fine.",
        });
        add((from + to) / 2, "attempt.start", { agent });
      }
      const tokens = { input: Math.round(costUsd * 2e5), output: Math.round(costUsd * 2e4) };
      add(to, "attempt.end", { agent, durationMs, costUsd, tokens, denied, error: failure });
      const ending = error ? { status: "failed", error: failure } : { status: "succeeded", result };
      add(to, "agent.end", { agent, durationMs, ...ending });
    },
    end: (seconds: number, fields = {}) =>
      add(seconds, "run.end", { status: "succeeded", durationMs: seconds * 1000, ...fields }),
    lines: () => events.toSorted((a, b) => a.at - b.at).map((event) => JSON.stringify(event)),
  };
}
