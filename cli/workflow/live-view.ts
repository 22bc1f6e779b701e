import { createLogUpdate } from "log-update";
import type { JournalEvent } from "../../workflow/journal/events.ts";
import type { AgentState, RunState } from "../../workflow/journal/state.ts";
import { formatCost, formatDuration, workTime } from "../../workflow/journal/summary.ts";
import { paint, printable } from "../output/style.ts";
import { describeProgress } from "./report.ts";

const SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const FRAME_MS = 120;
const MAX_RUNNING_SHOWN = 8;

/** A line for each thing that has happened and, on a terminal, a live panel below them. */
export class LiveView {
  readonly #panel =
    process.stderr.isTTY && process.env.TERM !== "dumb"
      ? createLogUpdate(process.stderr, { showCursor: true })
      : undefined;
  #timer?: NodeJS.Timeout;

  observe(event: JournalEvent, run: RunState): void {
    if (event.type === "run.start" && this.#panel) {
      this.#timer = setInterval(() => this.#panel?.(panelOf(run)), FRAME_MS).unref();
    }
    if (event.type === "run.end") this.stop();
    const line = lineFor(event, run);
    if (line !== undefined) this.#print(line);
  }

  /** For what is not in the journal. */
  note(message: string): void {
    this.#print(tint("dim", message));
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#panel?.clear();
  }

  #print(line: string): void {
    this.#panel?.clear();
    process.stderr.write(`${line}\n`);
  }
}

function lineFor(event: JournalEvent, run: RunState): string | undefined {
  switch (event.type) {
    case "run.start":
      return `${tint("bold", run.name)} ${tint("dim", `run ${run.runId}`)}`;
    case "log":
      if (event.level === "warning") return tint("yellow", `warning: ${event.message}`);
      return event.level === "notice" ? tint("dim", event.message) : printable(event.message);
    case "agent.end":
      return endOf(run.agents[event.agent - 1] as AgentState);
    case "run.end":
      return `\n${describeProgress(run)}`;
    default:
      return undefined;
  }
}

/** Replayed agents, and those that never started, are only counted. */
function endOf(agent: AgentState): string | undefined {
  const { status, attempts, error, durationMs, costUsd } = agent;
  if (attempts.length === 0 && status !== "failed") return undefined;
  const denied = attempts.flatMap((attempt) => attempt.denied ?? []);
  const facts = [
    formatDuration(durationMs),
    costUsd !== undefined && formatCost(costUsd),
    attempts.length > 1 && `${attempts.length} attempts`,
  ];
  const line = `${nameOf(agent)}  ${tint("dim", facts.filter(Boolean).join("  "))}`;
  if (status === "cancelled") return `${tint("dim", "–")} ${line}  cancelled`;
  if (error)
    return `${tint("red", "✗")} ${line}\n  ${tint("red", `${error.message} [${error.code}]`)}`;
  if (denied.length === 0) return `${tint("green", "✓")} ${line}`;
  const warning = `Denied: ${denied.join(", ")}. Allow it in permissions.allow, or pass --full-access.`;
  return `${tint("yellow", "!")} ${line}\n  ${tint("yellow", warning)}`;
}

function panelOf(run: RunState): string {
  const running = run.agents.filter(({ status }) => status === "running");
  const spinner = tint("cyan", SPINNER.charAt(Math.floor(Date.now() / FRAME_MS) % SPINNER.length));
  const lines = running
    .slice(0, MAX_RUNNING_SHOWN)
    .map(
      (agent) =>
        `${spinner} ${nameOf(agent)}  ${tint("dim", formatDuration(workTime(agent, run)))}`,
    );
  if (running.length > lines.length) lines.push(`  and ${running.length - lines.length} more`);
  return [...lines, "", describeProgress(run)].join("\n");
}

function nameOf({ agent, stage, label }: AgentState): string {
  return `${tint("dim", `#${agent}`)} ${printable(stage ? `${stage} › ${label}` : label)}`;
}

function tint(format: Parameters<typeof paint>[0], text: string): string {
  return paint(format, printable(text), process.stderr);
}
