import type { HarnessClient } from "../../core/leaf/client.ts";
import { ClusterRuns } from "../../workflow/journal/cluster-runs.ts";
import { followRun } from "../../workflow/journal/source.ts";
import { isOpen, type RunState } from "../../workflow/journal/state.ts";
import type { Outcome } from "../output/print.ts";
import { LiveView } from "./live-view.ts";
import { errorOf, outcomeOf } from "./report.ts";

/** Shows a run in the cluster from its start to its end. It only reads, so leaving cancels nothing. */
export async function attachToRun(harness: HarnessClient, runId: string): Promise<Outcome> {
  const view = new LiveView();
  const runs = new ClusterRuns(harness.jobs, (event, run) => view.observe(event, run));
  let last: RunState | undefined;
  try {
    for await (const run of followRun(runs, runId)) {
      const waiting = run.cluster?.waiting;
      if (waiting && waiting !== last?.cluster?.waiting) view.note(`Waiting. ${waiting}`);
      if (!last && isOpen(run))
        view.note(`Ctrl-C leaves the run going. To stop it: promote workflow cancel ${runId}`);
      last = run;
    }
  } finally {
    view.stop();
  }
  return outcomeOf(last as RunState, errorOf(last as RunState));
}
