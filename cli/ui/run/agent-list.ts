import type { AgentState, RunState } from "../../../workflow/journal/state.ts";
import {
  describeCounts,
  formatCost,
  formatDuration,
  type RunSummary,
  STATUSES,
  stagesOf,
  wasDenied,
  wasRetried,
  workTime,
} from "../../../workflow/journal/summary.ts";
import type { Cluster } from "../cluster.ts";
import { paged, searchField, select, tabs } from "../controls.ts";
import { type Content, type Html, html } from "../html.ts";
import { hereWith, type Query } from "../links.ts";
import { badge, grouped } from "../parts.ts";
import { bars, type Span, spanOf } from "./bars.ts";
import { chooseAgents, NO_STAGE } from "./choose-agents.ts";
import { agentPanel, runPanel } from "./panels.ts";
import { countsMeter } from "./status.ts";

const PAGE_SIZE = 50;

type Stage = ReturnType<typeof stagesOf>[number];

/** The chosen agent's panel follows its row, which is where a narrow window and the Tab key want it. */
export function agentList(
  run: RunState,
  summary: RunSummary,
  query: Query,
  cluster?: Cluster,
): Html {
  const chosen = run.agents[Number(query.agent) - 1];
  const agents = chooseAgents(run, query);
  // While an agent is open the list follows it, also when a live order moves it to another page.
  const index = chosen ? agents.indexOf(chosen) : -1;
  const place = index < 0 ? query : { ...query, page: undefined };
  const { items, pager } = paged(place, agents, PAGE_SIZE, Math.max(0, index));
  const page = index < 0 ? query.page : String(Math.floor(index / PAGE_SIZE) + 1);
  const here = { ...query, page: page === "1" ? undefined : page };
  const panel = chosen
    ? agentPanel(run, chosen, hereWith(here, { agent: undefined }), cluster)
    : runPanel(run, cluster);
  const stages = stagesOf(run);
  const byName = new Map(stages.map((stage) => [stage.name, stage]));
  const hasStages = !query.sort && stages.some(({ name }) => name);
  const span = spanOf(run, items, agents.length > PAGE_SIZE);
  const rows = items.map((agent, at) => [
    hasStages && agent.stage !== items[at - 1]?.stage && stageHeading(run, byName.get(agent.stage)),
    row(run, agent, span, hereWith(here, { agent: agent.agent }), agent === chosen),
    agent === chosen && panel,
  ]);
  const none = run.agents.length > 0 ? "No agent matches." : "No agents.";
  return html`${toolbar(summary, stages, query, pager)}
    <div class="with-panel"><div class="card timeline">
      ${axis(run, span)}${rows}${items.length === 0 && html`<p class="empty">${none}</p>`}${index < 0 && panel}
    </div></div>`;
}

function toolbar({ agents }: RunSummary, stages: Stage[], query: Query, pager: Content): Html {
  const shown = [...STATUSES, "retried", "denied"] as const;
  const filters = shown
    .filter((name) => agents[name] > 0 || query.show === name)
    .map((name): [string, Html] => [name, html`${name} <small>${grouped(agents[name])}</small>`]);
  const stageChoices = stages.map(({ name, counts }): [string, string] => [
    name || NO_STAGE,
    `${name || "No stage"} (${grouped(counts.total)})`,
  ]);
  return html`<div class="toolbar">
    ${searchField(query, "Label, prompt or #number")}
    ${stages.length > 1 && select(query, "stage", [["", "All stages"], ...stageChoices])}
    ${select(query, "sort", [
      ["", "In order"],
      ["latest", "Latest first"],
      ["time", "Slowest first"],
      ["cost", "Costliest first"],
    ])}
    ${tabs(query, "show", [["", "all"], ...filters])}${pager}
  </div>`;
}

function axis({ startedAt }: RunState, { from, to }: Span): Html {
  const times = [from, (from + to) / 2, to];
  const ticks = times.map((time) => html`<span>${formatDuration(time - startedAt)}</span>`);
  return html`<div class="row head" aria-hidden="true"><span>#</span><span>Agent</span><span>Status</span><span class="axis">${ticks}</span><span class="number">Time</span><span class="number">Cost</span></div>`;
}

function stageHeading({ stageFailures }: RunState, stage: Stage | undefined): Content {
  if (!stage) return undefined;
  const { name, counts, costUsd } = stage;
  const threw = stageFailures.some((failure) => failure.stage === name);
  return html`<h2 class="stage"><span class="label">${name || "Agents"}</span>${threw && badge("threw", "bad")}${countsMeter(counts)}<small>${describeCounts(counts)}</small><span class="number">${formatCost(costUsd)}</span></h2>`;
}

function row(
  run: RunState,
  agent: AgentState,
  span: Span,
  target: string,
  isChosen: boolean,
): Html {
  const status = agent.replayedFrom ? "replayed" : agent.status;
  const flags = [wasRetried(agent) && "retried", wasDenied(agent) && "denied"];
  return html`<a class="row" id="agent-${agent.agent}" href="${target}" aria-current="${String(isChosen)}">
    <span class="index">${agent.agent}</span>
    <span class="name"><span class="label" title="${agent.label}">${agent.label}</span>${flags.map((flag) => flag && html`<em class="flag warn">${flag}</em>`)}</span>
    ${badge(status)}<span class="track">${bars(agent, status, span)}</span>
    <span class="number">${formatDuration(workTime(agent, run))}</span><span class="number">${formatCost(agent.costUsd)}</span>
  </a>`;
}
