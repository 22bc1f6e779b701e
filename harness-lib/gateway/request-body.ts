import type { IncomingMessage } from "node:http";
import * as z from "zod";
import { MiB } from "../../core/bundle/limits.ts";
import { Refusal } from "./refusal.ts";

/** As Anthropic's API has it. */
export const MAX_REQUEST_BYTES = 32 * MiB;

/** Only what the gateway looks at. The rest is passed on as it is. */
const requestSchema = z.looseObject({
  model: z.string().min(1).max(2048).optional(),
  messages: z.array(z.looseObject({ role: z.string() })).optional(),
  tools: z.array(z.looseObject({ type: z.string().nullish() })).optional(),
  /** Bedrock counts the tokens of a request that is wrapped like this, in base64. */
  input: z.object({ invokeModel: z.object({ body: z.string() }) }).optional(),
});

export type MessagesRequest = z.infer<typeof requestSchema>;

/** Other tools that the provider runs could reach hosts that the pool may not, or other models. */
const SERVED_TOOLS = /^(custom$|web_search_|tool_search_)/;
/** So could these fields. */
const UNSERVED_FIELDS = ["mcp_servers", "container", "fallbacks"];
/** These hold the API's own words, and a secret that happened to be one of them would garble it. */
const STRUCTURE = new Set(["type", "role", "id", "tool_use_id", "tool_name", "media_type"]);

/** Reads a leaf's request, refuses what the meter could not account for, and masks the rest. */
export async function readRequest(
  request: IncomingMessage,
  mask: (text: string) => string,
): Promise<MessagesRequest> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_REQUEST_BYTES) break;
  }
  if (size <= MAX_REQUEST_BYTES) return prepare(Buffer.concat(chunks), mask);
  // A caller that is still sending would see a reset in place of the answer.
  request.resume();
  throw new Refusal("too_large", "The request is over 32 MiB.");
}

function prepare(json: Buffer, mask: (text: string) => string): MessagesRequest {
  const body = parse(json);
  refuseUnserved(body);
  if (body.input) {
    const wrapped = prepare(Buffer.from(body.input.invokeModel.body, "base64"), mask);
    body.input.invokeModel.body = Buffer.from(JSON.stringify(wrapped)).toString("base64");
  }
  // What the model said stays as it is, or the signatures of its thinking would no longer hold.
  for (const message of body.messages ?? []) {
    if (message.role !== "assistant") message.content = masked(message.content, mask);
  }
  for (const tool of body.tools ?? []) {
    tool.description = masked(tool.description, mask);
    tool.input_schema = masked(tool.input_schema, mask);
  }
  body.system = masked(body.system, mask);
  return body;
}

function parse(json: Buffer): MessagesRequest {
  try {
    const body = JSON.parse(json.toString());
    requestSchema.parse(body);
    // The schema's own output would have its keys in another order.
    return body;
  } catch {
    throw new Refusal("malformed", "The body is not a request of the Messages API.");
  }
}

function refuseUnserved(body: MessagesRequest): void {
  const tools = (body.tools ?? []).flatMap(({ type }) => type ?? []);
  const unserved = [
    ...tools.filter((type) => !SERVED_TOOLS.test(type)).map((type) => `the tool ${type}`),
    ...UNSERVED_FIELDS.filter((field) => [body[field] ?? []].flat().length > 0),
    ...(namesRemoteFile(body.messages) ? ["files that the provider would fetch"] : []),
    // The catalogue has no prices for it.
    ...(body.speed === "fast" ? ["fast mode"] : []),
  ];
  if (unserved.length === 0) return;
  throw new Refusal("feature", `The model gateway does not serve ${unserved.join(", ")}.`);
}

/** Looks through blocks and the blocks that they hold, such as a tool result's. */
function namesRemoteFile(blocks: unknown): boolean {
  return [blocks].flat().some((block) => {
    if (block === null || typeof block !== "object") return false;
    const { type, source, content } = block as Record<string, unknown>;
    return type === "url" || type === "file" || namesRemoteFile(source) || namesRemoteFile(content);
  });
}

function masked(value: unknown, mask: (text: string) => string): unknown {
  if (typeof value === "string") return mask(value);
  if (Array.isArray(value)) return value.map((item) => masked(item, mask));
  if (value === null || typeof value !== "object") return value;
  // A mask in the middle of an image or a PDF would only make it unreadable.
  if ("type" in value && value.type === "base64") return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [
      key,
      STRUCTURE.has(key) && typeof item === "string" ? item : masked(item, mask),
    ]),
  );
}
