import { shortDigest } from "../../core/digest.ts";
import { formatOtherWork } from "../../core/leaf/other-work.ts";
import { type AgentState, isOpen, type RunState } from "../../workflow/journal/state.ts";
import {
  clockOf,
  describeCounts,
  formatCost,
  formatDuration,
  formatValue,
  stagesOf,
  summarize,
  workTime,
} from "../../workflow/journal/summary.ts";
import { type Html, html } from "./html.ts";
import { badge, layout, timeOf } from "./layout.ts";

const MAX_TEXT = 100_000;

/** Only the selected agent's text is in the page, which stays small for any number of agents. */
export function runPage(run: RunState, selected: AgentState | undefined): Html {
  const { agents, durationMs } = summarize(run);
  const facts = [
    ["Agents", String(agents.total), describeCounts(agents)],
    ["Cost", formatCost(run.costUsd), describeTokens(run.agents)],
    ["Time", formatDuration(durationMs), timeOf(run.startedAt)],
    ["Harness", run.harness, run.digest && `bundle ${shortDigest(run.digest)}`],
  ];
  const content = html`
    <header><h1>${run.name}</h1>${badge(run.status)}<small>${run.runId}${run.resumedFrom && html`, resumes ${runLink(run.resumedFrom)}`}</small></header>
    ${run.error && html`<p class="error">${run.error.message} <code>${run.error.code}</code></p>`}
    <dl class="facts">${facts.map(([name, value, note]) => html`<div class="card"><dt>${name}<dd>${value}<small>${note}</small></div>`)}</dl>
    <div class="columns">
      ${timeline(run, selected)}
      <aside class="card">${selected ? agentPanel(selected) : runPanel(run)}</aside>
    </div>`;
  return layout(run.name, isOpen(run), content);
}

function timeline(run: RunState, selected: AgentState | undefined): Html {
  const end = clockOf(run);
  const span = Math.max(1, end - run.startedAt);
  const percent = (ms: number) => `${((100 * ms) / span).toFixed(2)}%`;
  const bar = (kind: string, from: number, to = end) =>
    html`<i class="${kind}" style="left:${percent(from - run.startedAt)};width:${percent(to - from)}"></i>`;

  const row = (agent: AgentState) => {
    const status = agent.replayedFrom ? "replayed" : agent.status;
    const last = agent.attempts.at(-1);
    const bars = [
      bar("wait", agent.queuedAt, agent.attempts[0]?.startedAt ?? agent.endedAt),
      agent.replayedFrom && bar(status, agent.queuedAt, agent.endedAt),
      agent.attempts.map((each) => {
        const beganAt = each.startedAt + (each.queuedMs ?? 0);
        return [
          beganAt > each.startedAt && bar("wait", each.startedAt, beganAt),
          bar(each === last ? status : "retried", beganAt, each.endedAt),
        ];
      }),
    ];
    const denied = agent.attempts.some((attempt) => attempt.denied);
    return html`<a class="row" id="agent-${agent.agent}" href="?agent=${agent.agent}" aria-current="${String(agent === selected)}">
      <span class="label">${agent.label}${denied && html` <em>denied</em>`}</span>${badge(status)}<span class="track">${bars}</span>
      <span class="number">${formatDuration(workTime(agent, run))}</span><span class="number">${formatCost(agent.costUsd)}</span>
    </a>`;
  };

  const ticks = [0, 0.5, 1].map((share) => html`<span>${formatDuration(share * span)}</span>`);
  const stages = stagesOf(run).map(
    ({ name, agents, counts, costUsd }) =>
      html`<h2>${name || "Agents"}<small>${describeCounts(counts)}</small><span class="number">${formatCost(costUsd)}</span></h2>${agents.map(row)}`,
  );
  return html`<section class="card timeline"><div class="row"><span class="axis">${ticks}</span></div>${stages}</section>`;
}

function runPanel(run: RunState): Html {
  const log = run.logs.map(
    ({ at, message }) => `${formatDuration(at - run.startedAt)}  ${message}`,
  );
  return html`<h2>Run</h2><small>Select an agent to see its prompt and result.</small>
    ${block("Result", run.result ?? undefined)}${block("Args", run.args)}${block("Log", log.join("\n"))}`;
}

function agentPanel(agent: AgentState): Html {
  const about = [agent.harness, agent.model, describeTokens([agent]), agent.childId];
  const attempts = agent.attempts.map(({ error, text, denied }, index) => [
    error &&
      html`<h3>Attempt ${index + 1}</h3><p class="error">${error.message} <code>${error.code}</code></p>`,
    block("", text),
    block("Denied", denied?.join("\n")),
  ]);
  return html`<h2>#${agent.agent} ${agent.label}<a href="?" aria-label="Close">×</a></h2>
    <small>${about.filter(Boolean).join(" · ")}</small>
    ${agent.replayedFrom && html`<small>Replayed from ${runLink(agent.replayedFrom)}</small>`}
    ${block("Prompt", agent.entry ? `/${agent.entry} ${agent.prompt}` : agent.prompt)}
    ${attempts}
    ${agent.error && !agent.attempts.at(-1)?.error && html`<p class="error">${agent.error.message}</p>`}
    ${block("Result", agent.result)}
    ${block("Findings", agent.findings?.length ? agent.findings : undefined)}
    ${block("Patch", agent.patch)}
    ${block("Other work", formatOtherWork(agent.otherWork))}`;
}

function block(title: string, value: unknown): Html | undefined {
  const text = formatValue(value);
  if (!text) return undefined;
  const more = html`<small>Cut short. <code>promote workflow show</code> prints all of it.</small>`;
  // HTML drops one line break after <pre>, which must not be the text's own.
  return html`${title && html`<h3>${title}</h3>`}<pre>\n${text.slice(0, MAX_TEXT)}</pre>${text.length > MAX_TEXT && more}`;
}

function describeTokens(agents: AgentState[]): string | undefined {
  const counts = agents.flatMap(({ attempts }) => attempts.flatMap(({ tokens }) => tokens ?? []));
  const total = (kind: "input" | "output") =>
    counts.reduce((sum, tokens) => sum + tokens[kind], 0).toLocaleString("en");
  return counts.length > 0 ? `${total("input")} tokens in, ${total("output")} out` : undefined;
}

function runLink(runId: string): Html {
  return html`<a href="/workflows/${encodeURIComponent(runId)}">${runId}</a>`;
}
