import type { AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import { PromoteError } from "../../../core/error.ts";
import type { Conversation, LeafContext } from "./leaf-context.ts";

type Message = Extract<AgentSessionEvent, { type: "message_end" }>["message"];
export type Answer = Extract<Message, { role: "assistant" }>;

const BUSY = /\b(429|503|529)\b|rate.?limit|too many|overloaded|throttl|capacity/i;
/** For other passing errors, which more often mean a wrong endpoint than a busy one. */
const MAX_RETRIES = 3;

/** Turns Pi's events into the leaf's transcript and usage, and stops it at its limits. */
export function observe(
  leaf: LeafContext,
  { model, agent, depth }: Conversation,
  stop: AbortController,
): (event: AgentSessionEvent) => void {
  const from = depth > 0 ? { agent: agent?.name } : {};
  let turns = 0;
  let failures = 0;

  const spend = (
    { input, output, cacheRead, cacheWrite, cost }: Answer["usage"],
    answered: boolean,
  ) => {
    if (!answered && input + output + cacheRead + cacheWrite === 0) return;
    leaf.spend({
      inputTokens: input,
      outputTokens: output,
      cacheReadTokens: cacheRead,
      cacheWriteTokens: cacheWrite,
      costUsd: leaf.models.isPriced(model) ? cost.total : null,
      turns: Number(answered),
    });
  };
  const onAnswer = ({ content, usage, stopReason }: Answer) => {
    const answered = stopReason !== "error" && stopReason !== "aborted";
    spend(usage, answered);
    if (!answered) return;
    failures = 0;
    turns += 1;
    const text = textOf(content);
    if (text) leaf.emit({ type: "text", text, ...from });
    if (turns >= leaf.maxTurns && content.some(({ type }) => type === "toolCall")) {
      stop.abort(new PromoteError("max_turns", `There was no answer after ${turns} turns.`));
    }
  };
  const onRetry = (message: string, delayMs: number) => {
    if (!BUSY.test(message)) failures += 1;
    // Pi starts its wait, and can be told to end it, only after this event.
    if (failures > MAX_RETRIES)
      queueMicrotask(() => stop.abort(new PromoteError("model_error", message)));
    else
      leaf.emit({
        type: "notice",
        message: `Retrying in ${Math.ceil(delayMs / 1000)} s: ${message}`,
        ...from,
      });
  };

  return (event) => {
    switch (event.type) {
      case "message_end":
        return event.message.role === "assistant" ? onAnswer(event.message) : undefined;
      case "compaction_end":
        return event.result?.usage && spend(event.result.usage, true);
      case "auto_retry_start":
        return onRetry(event.errorMessage, event.delayMs);
      case "tool_execution_start":
        return leaf.emit({
          type: "tool_call",
          tool: event.toolName,
          input: JSON.stringify(event.args),
          ...from,
        });
      case "tool_execution_end": {
        const { toolName: tool, result, isError } = event;
        return leaf.emit({
          type: "tool_result",
          tool,
          output: textOf(result.content),
          isError,
          ...from,
        });
      }
    }
  };
}

export function textOf(content: { type: string; text?: string }[] = []): string {
  return content.flatMap(({ text }) => text ?? []).join("\n");
}
