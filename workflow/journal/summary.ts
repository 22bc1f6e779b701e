import { type AgentState, addCost, isOpen, type RunState, type Status } from "./state.ts";

export type RunSummary = ReturnType<typeof summarize>;
export type Counts = Record<Status | "total" | "replayed" | "retried" | "denied", number>;

/** In the order in which counts are told. */
export const STATUSES = [
  "succeeded",
  "failed",
  "cancelled",
  "crashed",
  "running",
  "queued",
  "unstarted",
] as const;

/** A run without its prompts and results. */
export function summarize(run: RunState) {
  const { runId, name, status, harness, digest, resumedFrom, startedAt, costUsd } = run;
  const durationMs = clockOf(run) - startedAt;
  const agents = countAgents(run.agents);
  return {
    runId,
    name,
    status,
    harness,
    digest,
    resumedFrom,
    startedAt,
    durationMs,
    costUsd,
    agents,
    failedStages: new Set(run.stageFailures.map(({ stage }) => stage)).size,
    cluster: run.cluster,
  };
}

/** The stages in order. Agents outside any stage are in one named "". */
export function stagesOf(run: RunState) {
  const members = new Map<string, AgentState[]>(["", ...run.stages].map((name) => [name, []]));
  for (const agent of run.agents) members.get(agent.stage)?.push(agent);
  if (members.get("")?.length === 0) members.delete("");
  return [...members].map(([name, agents]) => ({
    name,
    agents,
    counts: countAgents(agents),
    costUsd: agents.reduce<number | undefined>((sum, a) => addCost(sum, a.costUsd), undefined),
  }));
}

/** The time up to which open things have run. */
export function clockOf(run: RunState): number {
  return isOpen(run) ? Date.now() : run.updatedAt;
}

/** How long the agent has worked, without its waits for a slot and for a pod. */
export function workTime(agent: AgentState, run: RunState): number | undefined {
  const first = agent.attempts[0];
  const queued = agent.attempts.reduce((sum, { queuedMs = 0 }) => sum + queuedMs, 0);
  return first && (agent.endedAt ?? clockOf(run)) - first.startedAt - queued;
}

/** Such as "3 succeeded (1 replayed), 2 running". */
export function describeCounts(counts: Counts): string {
  const replayed = counts.replayed > 0 ? ` (${counts.replayed} replayed)` : "";
  const parts = STATUSES.filter((status) => counts[status] > 0).map(
    (status) => `${counts[status]} ${status}${status === "succeeded" ? replayed : ""}`,
  );
  return parts.join(", ") || "no agents";
}

export { formatCost } from "../../core/format-cost.ts";

export function formatDuration(ms: number | undefined): string {
  if (ms === undefined) return "-";
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes}m ${seconds % 60}s`;
  return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function formatValue(value: unknown): string {
  return typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? "");
}

export function wasRetried({ attempts }: AgentState): boolean {
  return attempts.length > 1;
}

export function wasDenied({ attempts }: AgentState): boolean {
  return attempts.some(({ denied }) => denied?.length);
}

function countAgents(agents: AgentState[]): Counts {
  const zero = Object.fromEntries(STATUSES.map((status) => [status, 0])) as Record<Status, number>;
  const counts = { total: agents.length, ...zero, replayed: 0, retried: 0, denied: 0 };
  for (const agent of agents) {
    counts[agent.status]++;
    if (agent.replayedFrom) counts.replayed++;
    if (wasRetried(agent)) counts.retried++;
    if (wasDenied(agent)) counts.denied++;
  }
  return counts;
}
