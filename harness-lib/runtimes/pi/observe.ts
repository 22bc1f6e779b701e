import type { AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import { PromoteError } from "../../../core/error.ts";
import type { Conversation } from "./conversation.ts";
import type { LeafContext } from "./leaf-context.ts";
import type { PiModel } from "./models.ts";

type Message = Extract<AgentSessionEvent, { type: "message_end" }>["message"];
export type Answer = Extract<Message, { role: "assistant" }>;

/** Turns Pi's events into the leaf's transcript and usage, and stops the conversation at its turns. */
export function observe(
  leaf: LeafContext,
  conversation: Conversation,
  stop: AbortController,
): (event: AgentSessionEvent) => void {
  const { model, depth, maxTurns } = conversation;
  let turns = 0;
  let lastText = "";

  const onAnswer = ({ content, usage, stopReason }: Answer) => {
    const answered = stopReason !== "error" && stopReason !== "aborted";
    spend(leaf, model, usage, answered);
    if (!answered) return;
    turns += 1;
    const text = textOf(content);
    if (text) conversation.emit({ type: "text", text });
    lastText = text || lastText;
  };
  const onToolResults = () => {
    if (turns < maxTurns) return;
    // A subagent's parent can still use what it has said.
    const partial =
      depth > 0 && lastText ? ` Its work is unfinished. It last said:\n${lastText}` : "";
    stop.abort(
      new PromoteError("max_turns", `There was no answer after ${turns} turns.${partial}`),
    );
  };

  return (event) => {
    switch (event.type) {
      case "message_end":
        return event.message.role === "assistant" ? onAnswer(event.message) : undefined;
      case "turn_end":
        return event.toolResults.length > 0 ? onToolResults() : undefined;
      case "compaction_end":
        return event.result?.usage && spend(leaf, model, event.result.usage, true);
      case "tool_execution_start": {
        const input = JSON.stringify(event.args);
        return conversation.emit({ type: "tool_call", tool: event.toolName, input });
      }
      case "tool_execution_end": {
        const { toolName: tool, result, isError } = event;
        const output = textOf(result.content);
        return conversation.emit({ type: "tool_result", tool, output, isError });
      }
    }
  };
}

/** A call that failed is no turn, but may have used tokens. */
export function spend(
  leaf: LeafContext,
  model: PiModel,
  { input, output, cacheRead, cacheWrite, cost }: Answer["usage"],
  answered: boolean,
): void {
  if (!answered && input + output + cacheRead + cacheWrite === 0) return;
  leaf.spend({
    inputTokens: input,
    outputTokens: output,
    cacheReadTokens: cacheRead,
    cacheWriteTokens: cacheWrite,
    costUsd: leaf.models.isPriced(model) ? cost.total : null,
    turns: Number(answered),
  });
}

export function textOf(content: { type: string; text?: string }[] = []): string {
  return content.flatMap(({ text }) => text ?? []).join("\n");
}
