import {
  type Counts,
  describeCounts,
  type RunSummary,
  STATUSES,
} from "../../../workflow/journal/summary.ts";
import { type Html, html } from "../html.ts";
import { badge, meter, toneOf } from "../parts.ts";

/** A script that returns has succeeded, whatever became of its agents. That must not look clean. */
export function runBadge({ status, agents, failedStages }: RunSummary): Html {
  if (status !== "succeeded") return badge(status);
  if (agents.failed > 0 && agents.succeeded === 0) return badge("all agents failed", "bad");
  if (agents.failed > 0 || failedStages > 0) return badge("succeeded with failures", "warn");
  return agents.denied > 0 ? badge("succeeded with denials", "warn") : badge(status);
}

export function progress(counts: Counts): Html {
  return html`${countsMeter(counts)}${describeCounts(counts)}`;
}

export function countsMeter(counts: Counts): Html {
  return meter(STATUSES.map((status) => [toneOf(status), counts[status]]));
}
