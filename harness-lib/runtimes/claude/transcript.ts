import { LRUCache } from "lru-cache";
import type { EventBody } from "../../../core/leaf/result.ts";
import type { Block, Message, SystemMessage } from "./messages.ts";

/** The `model` of a message that Claude Code wrote itself, such as an API error. */
export const SYNTHETIC = "<synthetic>";

/** Turns Claude Code's messages into the leaf's events. */
export class Transcriber {
  /** A result names its call only by id. */
  readonly #toolsByCall = new LRUCache<string, string>({ max: 1000 });

  eventsOf(message: Message): EventBody[] {
    if (message.type === "system") {
      const notice = noticeFor(message);
      return notice ? [{ type: "notice", message: notice }] : [];
    }
    if (message.type !== "assistant" && message.type !== "user") return [];
    const { content } = message.message;
    if (typeof content === "string") return [];
    const isModel = message.type === "assistant" && message.message.model !== SYNTHETIC;
    const events = content.flatMap((block) => this.#eventOf(block, isModel) ?? []);
    const agent = message.subagent_type ?? (message.agent_id && "subagent");
    return agent ? events.map((event) => ({ ...event, agent })) : events;
  }

  #eventOf(block: Block, isModel: boolean): EventBody | undefined {
    if (block.type === "tool_use") {
      const { id = "", name: tool = "", input = {} } = block;
      this.#toolsByCall.set(id, tool);
      return { type: "tool_call", tool, input: JSON.stringify(input) };
    }
    if (block.type === "tool_result") {
      const { tool_use_id = "", content = "", is_error: isError = false } = block;
      const tool = this.#toolsByCall.get(tool_use_id) ?? "unknown";
      return { type: "tool_result", tool, output: textOf(content), isError };
    }
    return isModel && block.text ? { type: "text", text: block.text } : undefined;
  }
}

function noticeFor(message: SystemMessage): string | undefined {
  switch (message.subtype) {
    case "hook_response":
      return describeHook(message);
    case "informational":
      return message.content;
    case "permission_denied":
      return `${message.tool_name} was denied. ${message.message}`;
    case "api_retry": {
      const { error_status, error, retry_delay_ms } = message;
      const cause = error_status ? `${error_status}, ${error}` : "no answer";
      return `A model call failed (${cause}). It is tried again in ${Math.ceil(retry_delay_ms / 1000)} s.`;
    }
    case "compact_boundary":
      return "The conversation was compacted.";
    case "task_started":
      return (
        message.workflow_name &&
        `The workflow ${message.workflow_name} has started. Its agents' calls are not shown.`
      );
    case "task_notification":
      if (message.status === "completed") return undefined;
      return `A background task ${message.status === "failed" ? "failed" : "was stopped"}: ${message.summary}`;
    default:
      return undefined;
  }
}

function describeHook(hook: Extract<SystemMessage, { subtype: "hook_response" }>): string {
  const { hook_name, outcome, exit_code } = hook;
  const failure = exit_code === undefined ? "failed" : `exited with ${exit_code}`;
  const ending = { success: "ran", cancelled: "was cut short" }[outcome] ?? failure;
  const output = hook.output.trim();
  return `The hook ${hook_name} ${ending}${output ? `: ${output}` : "."}`;
}

export function textOf(content: string | { text?: string }[]): string {
  return typeof content === "string"
    ? content
    : content.flatMap(({ text }) => text ?? []).join("\n");
}
