import { formatLabels } from "../../core/leaf/labels.ts";
import type { LeafDetails } from "../../core/leaf/listing.ts";
import type { LeafEvent, LeafSummary, Usage } from "../../core/leaf/result.ts";
import { tokensIn } from "../../core/leaf/usage-report.ts";
import { count, printable, table } from "./style.ts";

/** An event as a transcript shows it. */
export function describeEvent(event: LeafEvent): string {
  const who = "agent" in event && event.agent ? `[${event.agent}] ` : "";
  return printable(who + bodyOf(event).trimEnd());
}

export function describeCost({ costUsd }: Usage): string {
  return costUsd === null ? "unknown" : `$${costUsd.toFixed(4)}`;
}

export function describeUsage(usage: Usage): string {
  const tokens = `${tokensIn(usage)} tokens in, ${usage.outputTokens} out`;
  return `${count(usage.turns, "turn")}, ${tokens}, cost ${describeCost(usage)}`;
}

export function describeStatus({ status, reason, place }: LeafSummary): string {
  const detail = place ? `place ${place}` : reason;
  return detail ? `${status} (${detail})` : status;
}

export function describeRecord({ summary: leaf, envelope, expired }: LeafDetails): string {
  const rows = {
    leaf: leaf.sessionId,
    status: describeStatus(leaf) + (leaf.reason ? `: ${leaf.message}` : ""),
    user: leaf.submittedBy && `${leaf.submittedBy} (as reported by the client)`,
    labels: formatLabels(leaf.labels).join("\n"),
    run: leaf.run,
    priority: leaf.priority?.toString(),
    continues: leaf.continues,
    bundle: [leaf.bundles?.join(", "), leaf.configRef].filter(Boolean).join("  "),
    entry: leaf.entry,
    runtime: leaf.runtime,
    model: leaf.model,
    repository: leaf.repoUrl,
    commit: leaf.commit,
    pod: leaf.pod,
    used: describeUsage(leaf.usage),
    queued: leaf.queuedAt,
    started: leaf.startedAt,
    ended: leaf.endedAt,
    envelope: envelope ? JSON.stringify(envelope, null, 2) : "no longer kept",
    result: expired ? "expired, with the transcript" : "",
  };
  return table(Object.entries(rows).flatMap(([name, value]) => (value ? [[name, value]] : [])));
}

function bodyOf(event: LeafEvent): string {
  switch (event.type) {
    case "started":
      return `started in ${event.pod}`;
    case "text":
      return event.text;
    case "tool_call":
      return `> ${event.tool} ${mainArgument(event.input)}`;
    case "tool_result":
      return `${event.isError ? "!" : "<"} ${event.output}`;
    case "notice":
      return event.message;
    case "ended":
      return event.status;
  }
}

/** A long input has been cut, and is no longer JSON. */
export function mainArgument(input: string): string {
  try {
    const [only, ...others] = Object.values(JSON.parse(input));
    return typeof only === "string" && others.length === 0 ? only : input;
  } catch {
    return input;
  }
}
