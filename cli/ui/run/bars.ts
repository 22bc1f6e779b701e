import type { AgentState, RunState } from "../../../workflow/journal/state.ts";
import { clockOf } from "../../../workflow/journal/summary.ts";
import { type Content, html } from "../html.ts";
import { toneOf } from "../parts.ts";

/** The time that the rows' width stands for. */
export interface Span {
  from: number;
  to: number;
}

/** The whole run, or with `zoom` only the time of these agents, whose bars would otherwise be specks. */
export function spanOf(run: RunState, agents: AgentState[], zoom: boolean): Span {
  const now = clockOf(run);
  const starts = agents.flatMap(({ attempts }) => attempts[0]?.startedAt ?? []);
  if (!zoom || starts.length === 0) return { from: run.startedAt, to: now };
  const ends = agents.map(({ endedAt }) => endedAt ?? now);
  return { from: Math.min(...starts), to: Math.max(...ends) };
}

/** A line for each wait, and a bar for each attempt. */
export function bars(agent: AgentState, status: string, span: Span): Content {
  const place = (time: number) =>
    (100 * Math.max(0, time - span.from)) / Math.max(1, span.to - span.from);
  const bar = (kind: string, from: number, to = span.to) =>
    html`<i class="${kind}" style="left:${place(from).toFixed(2)}%;width:${(place(to) - place(from)).toFixed(2)}%"></i>`;
  return [
    bar("wait", agent.queuedAt, agent.attempts[0]?.startedAt ?? agent.endedAt),
    agent.replayedFrom && bar(toneOf(status), agent.queuedAt, agent.endedAt),
    agent.attempts.map((attempt) => {
      const beganAt = attempt.startedAt + (attempt.queuedMs ?? 0);
      const tone = toneOf(attempt === agent.attempts.at(-1) ? status : "retried");
      return [
        beganAt > attempt.startedAt && bar("wait", attempt.startedAt, beganAt),
        bar(tone, beganAt, attempt.endedAt),
      ];
    }),
  ];
}
