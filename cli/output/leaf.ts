import type { LeafEvent, Usage } from "../../core/leaf/result.ts";
import { count, printable } from "./style.ts";

/** An event as a transcript shows it. */
export function describeEvent(event: LeafEvent): string {
  const who = "agent" in event && event.agent ? `[${event.agent}] ` : "";
  return printable(who + bodyOf(event).trimEnd());
}

export function describeCost({ costUsd }: Usage): string {
  return costUsd === null ? "unknown" : `$${costUsd.toFixed(4)}`;
}

export function describeUsage(usage: Usage): string {
  const input = usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;
  const tokens = `${input} tokens in, ${usage.outputTokens} out`;
  return `${count(usage.turns, "turn")}, ${tokens}, cost ${describeCost(usage)}`;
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
function mainArgument(input: string): string {
  try {
    const [only, ...others] = Object.values(JSON.parse(input));
    return typeof only === "string" && others.length === 0 ? only : input;
  } catch {
    return input;
  }
}
