import type { AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import { PromoteError } from "../../../core/error.ts";
import type { Conversation } from "./conversation.ts";

type Message = Extract<AgentSessionEvent, { type: "message_end" }>["message"];
export type Answer = Extract<Message, { role: "assistant" }>;

/** Turns Pi's events into the leaf's transcript, and stops the conversation at its turns. */
export function observe(
  conversation: Conversation,
  stop: AbortController,
): (event: AgentSessionEvent) => void {
  const { depth, maxTurns } = conversation;
  let turns = 0;
  let lastText = "";

  const onAnswer = ({ content, stopReason }: Answer) => {
    if (stopReason === "error" || stopReason === "aborted") return;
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

export function textOf(content: { type: string; text?: string }[] = []): string {
  return content.flatMap(({ text }) => text ?? []).join("\n");
}
