import type { IncomingHttpHeaders } from "node:http";

interface Block {
  type: string;
  text?: string;
  id?: string;
  name?: string;
  input?: Record<string, unknown>;
  tool_use_id?: string;
  content?: string | Block[];
  is_error?: boolean;
}

/** What a client posts to the Messages API. */
export interface MessagesBody {
  model: string;
  stream?: boolean;
  system?: string | Block[];
  messages: { role: string; content: string | Block[] }[];
  tools?: { name: string; description?: string; input_schema?: object }[];
}

export interface ToolResult {
  /** The tool that was called, and with what. */
  name: string;
  input: Record<string, unknown>;
  text: string;
  isError: boolean;
}

export interface ModelRequest {
  headers: IncomingHttpHeaders;
  body: MessagesBody;
  model: string;
  system: string;
  /** The text of every message that is not the model's, without tool results. */
  prompt: string;
  /** The names of the tools on offer. */
  tools: string[];
  /** Every tool result so far, oldest first. */
  results: ToolResult[];
  /** How many times the model has answered in this conversation. */
  turn: number;
}

export function parseRequest(headers: IncomingHttpHeaders, body: MessagesBody): ModelRequest {
  const blocks = body.messages.flatMap(({ content }) => blocksOf(content));
  const calls = new Map(blocks.map((block) => [block.id, block]));
  const asked = body.messages.filter(({ role }) => role !== "assistant");
  return {
    headers,
    body,
    model: body.model,
    system: textOf(body.system),
    prompt: textOf(asked.flatMap(({ content }) => blocksOf(content))),
    tools: (body.tools ?? []).map(({ name }) => name),
    results: blocks
      .filter(({ type }) => type === "tool_result")
      .map((block) => ({
        name: calls.get(block.tool_use_id)?.name ?? "",
        input: calls.get(block.tool_use_id)?.input ?? {},
        text: textOf(block.content),
        isError: block.is_error ?? false,
      })),
    turn: body.messages.length - asked.length,
  };
}

function blocksOf(content: string | Block[] = []): Block[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

function textOf(content?: string | Block[]): string {
  return blocksOf(content)
    .flatMap(({ text }) => text ?? [])
    .join("\n");
}
