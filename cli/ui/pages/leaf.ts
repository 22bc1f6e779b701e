import { formatBytes } from "../../../core/format-bytes.ts";
import type { HarnessClient } from "../../../core/leaf/client.ts";
import { formatLabels } from "../../../core/leaf/labels.ts";
import { formatOtherWork } from "../../../core/leaf/other-work.ts";
import {
  hasEnded,
  type LeafEvent,
  type LeafResult,
  type LeafSummary,
} from "../../../core/leaf/result.ts";
import { tokensIn } from "../../../core/leaf/usage-report.ts";
import { formatDuration } from "../../../workflow/journal/summary.ts";
import { mainArgument } from "../../output/leaf.ts";
import type { Cluster } from "../cluster.ts";
import { commandLine } from "../command-line.ts";
import { type Content, type Html, html } from "../html.ts";
import type { Page } from "../layout.ts";
import { href, leafLink, type Query, runLink } from "../links.ts";
import {
  badge,
  block,
  command,
  counted,
  empty,
  failure,
  fields,
  grouped,
  heading,
  notice,
  patchBlock,
  section,
  table,
  tiles,
  timeOf,
} from "../parts.ts";
import { bundleOf, costOf, timeInPod, userOf } from "./leaves.ts";

const MAX_FILES = 100;

export async function leafPage(cluster: Cluster, { id = "" }: Query): Promise<Page> {
  const { summary, envelope, result, events } = await cluster.harness((client) => read(client, id));
  const leaf = result ?? summary;
  const { usage, status } = leaf;
  const waited =
    Date.parse(leaf.startedAt ?? leaf.endedAt ?? new Date().toISOString()) -
    Date.parse(leaf.queuedAt);
  const { prompt, ...settings } = envelope ?? {};
  const wholeRecord = commandLine(["leaves", "show", id], cluster);
  const content = [
    heading(
      id,
      badge(status),
      !hasEnded(leaf) && command(commandLine(["leaves", "cancel", id], cluster)),
    ),
    leaf.reason && failure({ code: leaf.reason, message: leaf.message }),
    !result &&
      notice("idle", "The result and the transcript have expired. This summary is what is left."),
    tiles([
      [
        "Cost",
        costOf(usage),
        `${grouped(tokensIn(usage))} tokens in, ${grouped(usage.outputTokens)} out`,
      ],
      [
        "Time",
        formatDuration(timeInPod(leaf)),
        `${formatDuration(Math.max(0, waited))} in the queue`,
      ],
      ["Turns", grouped(usage.turns), leaf.model],
      ["Runtime", leaf.runtime ?? "pi", `pool ${leaf.pool}`],
    ]),
    html`<div class="split">
      <div class="stack">
        ${result && outcome(result, commandLine(["leaves", "logs", id, "--json"], cluster))}
        ${result && outputFiles(result, cluster)}
        ${result && section("Transcript", transcript(leaf, events), counted(events.length, "event"))}
      </div>
      ${section("Record", html`<div class="card padded">${record(leaf)}${block("Prompt", prompt, wholeRecord)}${envelope && block("Envelope", settings, wholeRecord)}</div>`)}
    </div>`,
  ];
  // Each refresh carries the whole transcript through the API server.
  const pause = 1 + Math.floor(events.length / 200);
  return { title: id, content, refreshSeconds: hasEnded(leaf) ? undefined : pause };
}

/** The transcript is read last, so that a leaf that has ended shows all of it. */
async function read(client: HarnessClient, id: string) {
  const details = await client.details(id);
  const events: LeafEvent[] = [];
  if (details.expired) return { ...details, events, result: undefined };
  const result = await client.status(id);
  for await (const event of client.events(id, { follow: false })) events.push(event);
  return { ...details, result, events };
}

function record(leaf: LeafSummary): Html {
  const user = userOf(leaf);
  return fields({
    User: user && html`${user}<small>As reported by the client, not proven.</small>`,
    Labels: formatLabels(leaf.labels).map(
      (label) => html`<a class="chip" href="${href("/leaves", { label })}">${label}</a>`,
    ),
    Continues: leaf.continues && leafLink(leaf.continues),
    Run: leaf.run && runLink(leaf.run),
    Bundle: bundleOf(leaf),
    Entry: leaf.entry && `/${leaf.entry}`,
    Repository: leaf.repoUrl,
    Commit: leaf.commit && html`<code title="${leaf.commit}">${leaf.commit.slice(0, 12)}</code>`,
    Pod: leaf.pod,
    Submitted: timeOf(leaf.queuedAt),
    Ended: timeOf(leaf.endedAt),
  });
}

function outcome(result: LeafResult, whole: string): Content {
  const { grade } = result;
  const parts = [
    block("Answer", result.text, whole),
    grade && block(`Grade: ${grade.score.toFixed(2)}`, grade.error ?? grade.graders, whole),
    ...result.findings.map(({ title, body }) => block(`Finding: ${title}`, body || title, whole)),
    patchBlock("Patch", result.patch, whole),
    patchBlock("Unfinished changes", result.partialPatch, whole),
    patchBlock("Other work", formatOtherWork(result.otherWork), whole),
  ];
  return parts.some(Boolean) && section("Result", html`<div class="card padded">${parts}</div>`);
}

function outputFiles({ sessionId, outputs = [] }: LeafResult, cluster: Cluster): Content {
  if (outputs.length === 0) return undefined;
  const list = table(outputs.slice(0, MAX_FILES), ({ path }) => `file-${path}`, [
    { name: "File", cell: ({ path }) => html`<code>${path}</code>` },
    { name: "Size", kind: "number", cell: ({ bytes }) => formatBytes(bytes) },
  ]);
  const fetch = command(commandLine(["leaves", "cp", sessionId], cluster));
  const shown = outputs.length > MAX_FILES ? `The first ${MAX_FILES} of ` : "";
  const content = html`${list}<p class="action">${fetch}</p>`;
  return section("Outputs", content, shown + counted(outputs.length, "file"));
}

function transcript({ queuedAt }: LeafSummary, events: LeafEvent[]): Html {
  if (events.length === 0) return empty("Nothing yet.");
  const lines = events.map((event) => {
    const agent =
      "agent" in event && event.agent && html`<em class="flag past">${event.agent}</em>`;
    const elapsed = formatDuration(Math.max(0, Date.parse(event.at) - Date.parse(queuedAt)));
    return html`<li id="event-${event.id}"><time>${elapsed}</time><div>${agent}${bodyOf(event)}</div>`;
  });
  return html`<ol class="card transcript">${lines}</ol>`;
}

function bodyOf(event: LeafEvent): Html {
  switch (event.type) {
    case "started":
      return html`<small>Started in ${event.pod}</small>`;
    case "text":
      return html`<p>${event.text}</p>`;
    case "tool_call":
      return folded("call", html`<b>${event.tool}</b> `, mainArgument(event.input));
    case "tool_result":
      return folded(
        event.isError ? "output bad" : "output",
        event.isError && html`<b>error</b> `,
        event.output,
      );
    case "notice":
      return html`<p class="warn">${event.message}</p>`;
    case "ended":
      return badge(event.status);
  }
}

/** One line, which opens if there is more. */
function folded(kind: string, lead: Content, text: string): Html {
  const line = text.trim().replace(/\s+/g, " ");
  if (line === text.trim() && line.length <= 80)
    return html`<p class="${kind}">${lead}${line || "(nothing)"}</p>`;
  return html`<details><summary class="${kind}">${lead}${line.slice(0, 200)}</summary><pre>\n${text}</pre></details>`;
}
