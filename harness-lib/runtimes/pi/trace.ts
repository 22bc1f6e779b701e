import { randomUUID } from "node:crypto";
import { isContextOverflow } from "@earendil-works/pi-ai/utils/overflow";
import type { AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import { CLAUDE_NAMES } from "./agents.ts";
import type { Conversation } from "./conversation.ts";
import type { LeafContext } from "./leaf-context.ts";
import { type Answer, textOf } from "./observe.ts";

type Input = Record<string, unknown>;

/** Tells an eval of Pi's events in the words of Claude Code, which its graders are written for. */
export function traceEvents(leaf: LeafContext, { depth, agent }: Conversation) {
  // Graders ask only whether there is a parent.
  const parent = { parent_tool_use_id: depth > 0 ? `agent:${agent?.name}` : null };
  return (event: AgentSessionEvent): void => {
    if (event.type === "message_end" && event.message.role === "assistant") {
      for (const line of linesOf(event.message, leaf)) leaf.trace?.({ ...line, ...parent });
    }
    if (event.type !== "tool_execution_end") return;
    const result = {
      tool_use_id: event.toolCallId,
      type: "tool_result",
      content: textOf(event.result.content),
      is_error: event.isError,
    };
    leaf.trace?.({ type: "user", message: { role: "user", content: [result] }, ...parent });
  };
}

/** As in Claude Code, each block of an answer has a line of its own. */
function linesOf(answer: Answer, leaf: LeafContext): object[] {
  const id = randomUUID();
  const lineOf = (block: object) => ({
    type: "assistant",
    message: { id, type: "message", role: "assistant", model: answer.model, content: [block] },
  });
  // Pi compacts a conversation that is too long, and goes on.
  if (answer.stopReason === "aborted" || isContextOverflow(answer)) return [];
  if (answer.stopReason === "error") {
    return [{ ...lineOf({ type: "text", text: answer.errorMessage }), error: "unknown" }];
  }
  return answer.content.flatMap((block) => {
    if (block.type === "text") return lineOf({ type: "text", text: block.text });
    if (block.type !== "toolCall") return [];
    const [name = block.name] = CLAUDE_NAMES[block.name as keyof typeof CLAUDE_NAMES] ?? [];
    const inputs = inputsInClaudeCode(block.name, block.arguments, leaf);
    return inputs.map((input) => lineOf({ type: "tool_use", id: block.id, name, input }));
  });
}

/** One edit of Pi's may replace several texts, where Claude Code makes a call for each. */
function inputsInClaudeCode(tool: string, input: Input, { workspace }: LeafContext): Input[] {
  if (tool === "bash" && typeof input.timeout === "number") {
    return [{ ...input, timeout: input.timeout * 1000 }];
  }
  const { path, edits, ...rest } = input;
  if (!["read", "write", "edit"].includes(tool) || typeof path !== "string") return [input];
  const file_path = workspace.resolve(path);
  if (!Array.isArray(edits) || edits.length === 0) return [{ file_path, ...rest }];
  return edits.map((edit) => ({ file_path, old_string: edit?.oldText, new_string: edit?.newText }));
}
