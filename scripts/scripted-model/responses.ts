import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

/** What Codex posts to OpenAI's Responses API. */
export interface ResponsesBody {
  input: { type?: string; role?: string; content?: { text?: string }[] }[];
  tools?: object[];
}

export interface ResponsesRequest {
  body: ResponsesBody;
  /** The user's last message. */
  prompt: string;
}

/** A string is a message of that text, and an object is an output item, such as a tool call. */
export type ResponsesScript = (request: ResponsesRequest) => string | object;

/** A Responses endpoint on loopback whose answers come from `script`. */
export async function startScriptedResponses(script: ResponsesScript) {
  const requests: ResponsesRequest[] = [];
  const answer = (body: ResponsesBody) => {
    const { content = [] } = body.input.findLast(({ role }) => role === "user") ?? {};
    const request = { body, prompt: content.map(({ text }) => text).join("\n") };
    requests.push(request);
    return streamOf(script(request));
  };
  const server = createServer((incoming, response) => {
    if (incoming.url !== "/v1/responses") return void response.writeHead(404).end();
    json(incoming)
      .then((body) => answer(body as ResponsesBody))
      .then((events) =>
        response.writeHead(200, { "content-type": "text/event-stream" }).end(events),
      )
      .catch((error) => response.writeHead(400).end(`The script failed: ${error}`));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    close: () => server.close().closeAllConnections(),
  };
}

function streamOf(reply: string | object): string {
  const id = `resp_${randomUUID()}`;
  const item =
    typeof reply === "string"
      ? { type: "message", role: "assistant", content: [{ type: "output_text", text: reply }] }
      : reply;
  const usage = { input_tokens: 100, output_tokens: 10, total_tokens: 110 };
  return [
    { type: "response.created", response: { id } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id, usage } },
  ]
    .map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`)
    .join("");
}
