import { join } from "node:path";
import { ROOT } from "./files.ts";

export const TRIAGE = join(ROOT, "examples/workflows/triage.mjs");

/** A model for that script. It answers in prose for a "vague" ticket until it is corrected. */
export function triageModel({ prompt }: { prompt: string }) {
  const summarized = /in one paragraph:\n\n((?:.+\n?)+)/.exec(prompt)?.[1];
  if (summarized) return `${summarized.match(/outage/g)?.length} outages`;
  const ticket = /Ticket: (.*)/.exec(prompt)?.[1] ?? "";
  if (ticket.includes("vague") && !prompt.includes("was rejected")) return "Hard to say.";
  return JSON.stringify({ urgent: ticket.includes("outage"), reason: ticket });
}

export const SMALL_TRIAGE = {
  args: JSON.stringify({ tickets: ["a vague outage", "thanks"] }),
  result: { urgent: ["a vague outage"], unsorted: [], summary: "1 outages" },
};
