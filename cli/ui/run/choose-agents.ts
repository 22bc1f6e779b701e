import type { AgentState, RunState } from "../../../workflow/journal/state.ts";
import { stagesOf, wasDenied, wasRetried, workTime } from "../../../workflow/journal/summary.ts";
import type { Query } from "../links.ts";

/** Stands for the agents outside any stage, since an empty value means every stage. */
export const NO_STAGE = " ";

/** The agents that the query's `show`, `stage` and `q` leave, in the order of its `sort`. */
export function chooseAgents(run: RunState, { show, stage, q = "", sort }: Query): AgentState[] {
  const hasText = textMatcher(q.trim());
  const agents = stagesOf(run)
    .filter(({ name }) => !stage || (name || NO_STAGE) === stage)
    .flatMap((each) => each.agents)
    .filter((agent) => (!show || isShown(agent, show)) && hasText(agent));
  if (sort === "cost") return agents.sort((a, b) => (b.costUsd ?? 0) - (a.costUsd ?? 0));
  if (sort === "time")
    return agents.sort((a, b) => (workTime(b, run) ?? 0) - (workTime(a, run) ?? 0));
  if (sort === "latest") return agents.sort((a, b) => lastActive(b) - lastActive(a));
  return agents;
}

function isShown(agent: AgentState, show: string): boolean {
  if (show === "retried") return wasRetried(agent);
  if (show === "denied") return wasDenied(agent);
  return agent.status === show;
}

/** `#12` is that agent alone. */
function textMatcher(text: string): (agent: AgentState) => boolean {
  if (/^#\d+$/.test(text)) return ({ agent }) => agent === Number(text.slice(1));
  const wanted = text.toLowerCase();
  return ({ label, prompt, error, childId }) =>
    !wanted ||
    [label, prompt, error?.message, childId].some((each) => each?.toLowerCase().includes(wanted));
}

function lastActive({ endedAt, attempts }: AgentState): number {
  return endedAt ?? attempts.at(-1)?.startedAt ?? 0;
}
