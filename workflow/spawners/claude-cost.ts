import type { Writable } from "node:stream";
import * as z from "zod";
import { recordsIn } from "./output.ts";
import type { Budget } from "./spawner.ts";

export const STREAMING = ["--input-format=stream-json", "--output-format=stream-json", "--verbose"];

const answerSchema = z.object({
  text: z.string().default(""),
  agents: z.array(z.object({ name: z.string() })).optional(),
});
const eventSchema = z.object({
  type: z.string(),
  response: z
    .object({ request_id: z.string(), response: answerSchema.optional().catch(undefined) })
    .optional()
    .catch(undefined),
});

/**
 * Claude Code streams tokens but no prices, so it is asked for its total after each tool call.
 * `get_usage` would give that as a number, but under a login it also asks Anthropic for quotas.
 */
export function followCost(
  { typed, pasted }: { typed: string; pasted?: string },
  agentType: string | undefined,
  { onCost }: Budget,
) {
  const message = { role: "user", content: typed };
  const task = lineOf({ type: "user", message, pasted_content: pasted ? [pasted] : undefined });
  let asked = 0;
  const dialogue = {
    // With streamed input, an --agent that does not exist is ignored, so the list comes first.
    input: agentType ? requestOf("agents", "initialize") : task,
    lacksAgent: false,
    onLine(line: string, stdin: Writable): boolean {
      const [{ type, response } = {}] = recordsIn(line, eventSchema);
      if (response?.request_id === "agents") {
        const { agents = [] } = response.response ?? {};
        dialogue.lacksAgent = !agents.some(({ name }) => `:${name}`.endsWith(`:${agentType}`));
        if (!dialogue.lacksAgent) stdin.write(task);
      }
      if (type === "result" || dialogue.lacksAgent) stdin.end();
      if (type === "user" && stdin.writable) {
        stdin.write(requestOf(`cost-${++asked}`, "get_session_cost"));
      }
      const costUsd = costIn(response?.response?.text);
      if (costUsd !== undefined) onCost(costUsd);
      return type === undefined || type === "result";
    },
  };
  return dialogue;
}

/** The least that rounds to the summary's total, so that rounding fails no run. */
function costIn(summary = ""): number | undefined {
  const [, dollars, digits = ""] = /\$(\d+\.(\d+))/.exec(summary) ?? [];
  return dollars ? Math.max(0, Number(dollars) - 0.5 / 10 ** digits.length) : undefined;
}

function requestOf(id: string, subtype: string): string {
  return lineOf({ type: "control_request", request_id: id, request: { subtype } });
}

function lineOf(message: object): string {
  return `${JSON.stringify(message)}\n`;
}
