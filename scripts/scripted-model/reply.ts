import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import type { MessagesBody } from "./request.ts";

const DEFAULT_TOKENS = { input: 100, output: 10, cacheRead: 0, cacheWrite: 0 };

export interface ToolCall {
  name: string;
  input: object;
}

export interface Tokens {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
}

export interface Answer {
  text?: string;
  tools?: ToolCall[];
  /** Defaults to 100 tokens in and 10 out. */
  usage?: Pick<Tokens, "input" | "output"> & Partial<Tokens>;
  /** Defaults to `tool_use` or `end_turn`. */
  stopReason?: string;
}

export interface Failure {
  error: { status: number; message: string; type?: string; headers?: Record<string, string> };
}

/** A string is an answer of only that text. */
export type Reply = string | Answer | Failure;

/** What a provider would bill for a reply. */
export function tokensOf(reply: Reply): Tokens | undefined {
  if (typeof reply !== "string" && "error" in reply) return undefined;
  return { ...DEFAULT_TOKENS, ...(typeof reply === "string" ? {} : reply.usage) };
}

export function sendReply(response: ServerResponse, body: MessagesBody, reply: Reply): void {
  if (typeof reply === "string") sendAnswer(response, body, { text: reply });
  else if ("error" in reply) sendFailure(response, reply);
  else sendAnswer(response, body, reply);
}

export function sendFailure(response: ServerResponse, { error }: Failure): void {
  const { status, message, headers } = error;
  const { type = status < 500 ? "invalid_request_error" : "api_error" } = error;
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify({ type: "error", error: { type, message } }));
}

function sendAnswer(response: ServerResponse, body: MessagesBody, answer: Answer): void {
  const { text, tools = [] } = answer;
  const usage = { ...DEFAULT_TOKENS, ...answer.usage };
  const content = [
    ...(text === undefined ? [] : [{ type: "text" as const, text }]),
    ...tools.map((call) => ({ type: "tool_use" as const, id: newId("toolu"), ...call })),
  ];
  const stop = {
    stop_reason: answer.stopReason ?? (tools.length > 0 ? "tool_use" : "end_turn"),
    stop_sequence: null,
  };
  const message = { id: newId("msg"), type: "message", role: "assistant", model: body.model };
  const tokens = {
    input_tokens: usage.input,
    output_tokens: usage.output,
    cache_read_input_tokens: usage.cacheRead,
    cache_creation_input_tokens: usage.cacheWrite,
  };
  if (!body.stream) {
    response.writeHead(200, { "content-type": "application/json" });
    response.end(JSON.stringify({ ...message, content, ...stop, usage: tokens }));
    return;
  }
  const opening = { content: [], stop_reason: null, usage: { ...tokens, output_tokens: 0 } };
  const events = [
    event("message_start", { message: { ...message, ...opening } }),
    ...content.flatMap((block, index) => {
      const [empty, delta] =
        block.type === "text"
          ? [{ text: "" }, { type: "text_delta", text: block.text }]
          : [
              { input: {} },
              { type: "input_json_delta", partial_json: JSON.stringify(block.input) },
            ];
      return [
        event("content_block_start", { index, content_block: { ...block, ...empty } }),
        event("content_block_delta", { index, delta }),
        event("content_block_stop", { index }),
      ];
    }),
    event("message_delta", { delta: stop, usage: { output_tokens: usage.output } }),
    event("message_stop", {}),
  ];
  response.writeHead(200, { "content-type": "text/event-stream" }).end(events.join(""));
}

function event(type: string, data: object): string {
  return `event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`;
}

function newId(prefix: string): string {
  return `${prefix}_${randomUUID().replaceAll("-", "")}`;
}
