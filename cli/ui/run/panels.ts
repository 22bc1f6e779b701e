import { formatOtherWork } from "../../../core/leaf/other-work.ts";
import type { AgentState, RunState } from "../../../workflow/journal/state.ts";
import { formatDuration } from "../../../workflow/journal/summary.ts";
import type { Cluster } from "../cluster.ts";
import { commandLine } from "../command-line.ts";
import { type Content, dotted, type Html, html } from "../html.ts";
import { leafLink, runLink } from "../links.ts";
import { block, command, failure, grouped, patchBlock } from "../parts.ts";

const LATEST_LINES = 12;
const MAX_LINE_LENGTH = 5000;

export function runPanel(run: RunState, cluster?: Cluster): Html {
  const whole = showCommand(run, cluster);
  const more =
    run.logs.length > LATEST_LINES &&
    html`<a href="?view=log">All ${grouped(run.logs.length)} lines</a>`;
  return panel(
    "run",
    html`<h2>Run</h2><small>Choose an agent to see its prompt and result.</small>
    ${block("Result", run.result ?? undefined, whole)}${runPatch(run, cluster)}${block("Args", run.args, whole)}
    ${run.logs.length > 0 && html`<h3>Latest in the log ${more}</h3>${logLines(run, run.logs.slice(-LATEST_LINES))}`}`,
  );
}

function runPatch({ runId, patch, cluster: job }: RunState, cluster?: Cluster): Content {
  if (!patch) return undefined;
  const save = commandLine(["workflow", "attach", runId, "--patch", "run.patch"], job && cluster);
  return html`${patchBlock("Patch", patch, save)}<p class="action">${command(save)}</p>`;
}

/** `close` is the address of the list without it. */
export function agentPanel(
  run: RunState,
  agent: AgentState,
  close: string,
  cluster?: Cluster,
): Html {
  const whole = showCommand(run, cluster, String(agent.agent));
  const childId = agent.childId ?? agent.attempts.at(-1)?.childId;
  const child =
    childId && cluster && agent.harness === "leaf" ? leafLink(childId, "Transcript") : childId;
  const attempts = agent.attempts.map(({ error, text, denied }, index) => [
    error && html`<h3>Attempt ${index + 1}</h3>${failure(error)}`,
    block("", text, whole),
    block("Denied", denied?.join("\n"), whole),
  ]);
  return panel(
    String(agent.agent),
    html`<h2><span>#${agent.agent} ${agent.label}</span><a id="close" href="${close}" aria-label="Close" data-back-to="agent-${agent.agent}">×</a></h2>
    <small>${dotted(agent.stage, agent.harness, agent.model, describeTokens([agent]), child)}</small>
    ${agent.replayedFrom && html`<small>Replayed from ${runLink(agent.replayedFrom)}</small>`}
    ${block("Prompt", agent.entry ? `/${agent.entry} ${agent.prompt}` : agent.prompt, whole)}
    ${attempts}
    ${agent.error && !agent.attempts.at(-1)?.error && failure(agent.error)}
    ${block("Result", agent.result, whole)}
    ${block("Findings", agent.findings?.length ? agent.findings : undefined, whole)}
    ${patchBlock("Patch", agent.patch, whole)}
    ${patchBlock("Other work", formatOtherWork(agent.otherWork), whole)}`,
  );
}

export function logLines({ startedAt }: RunState, logs: RunState["logs"]): Html {
  const lines = logs.map(({ at, level, message }) => {
    const text =
      message.length > MAX_LINE_LENGTH
        ? `${message.slice(0, MAX_LINE_LENGTH)}… (cut short)`
        : message;
    return html`<li class="${level === "warning" && "warn"}"><time>${formatDuration(at - startedAt)}</time><span>${text}</span>`;
  });
  return html`<ol class="log">${lines}</ol>`;
}

export function describeTokens(agents: AgentState[]): string | undefined {
  const counts = agents.flatMap(({ attempts }) => attempts.flatMap(({ tokens }) => tokens ?? []));
  const total = (kind: "input" | "output") =>
    grouped(counts.reduce((sum, tokens) => sum + tokens[kind], 0));
  return counts.length > 0 ? `${total("input")} tokens in, ${total("output")} out` : undefined;
}

/** Each has an id of its own, so that the next one does not inherit its scroll position. */
function panel(id: string, content: Content): Html {
  return html`<aside id="panel-${id}"><div class="card">${content}</div></aside>`;
}

function showCommand(run: RunState, cluster: Cluster | undefined, ...agent: string[]): string {
  return commandLine(["workflow", "show", run.runId, ...agent, "--json"], run.cluster && cluster);
}
