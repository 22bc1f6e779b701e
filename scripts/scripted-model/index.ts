import { once } from "node:events";
import http, { type IncomingMessage, type ServerResponse } from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { json, text } from "node:stream/consumers";
import { type Reply, sendFailure, sendReply, type Tokens, tokensOf } from "./reply.ts";
import { type MessagesBody, type ModelRequest, parseRequest } from "./request.ts";

export type { ModelRequest, Reply };
export type Script = (request: ModelRequest) => Reply | Promise<Reply>;

export interface ScriptedModel {
  /** The base URL, as in ANTHROPIC_BASE_URL. */
  url: string;
  /** Every request so far, oldest first. */
  requests: ModelRequest[];
  /** The tokens of every answer so far, oldest first. */
  billed: Tokens[];
  /** Assign to it to change the answers. */
  script: Script;
  close(): Promise<void>;
}

export interface ListenOptions {
  host?: string;
  port?: number;
  tls?: { key: string; cert: string };
}

/** An Anthropic Messages endpoint whose answers come from `script`, for tests and the demo. */
export async function startScriptedModel(
  script: Script,
  { host = "127.0.0.1", port = 0, tls }: ListenOptions = {},
): Promise<ScriptedModel> {
  const server = tls ? https.createServer(tls) : http.createServer();
  await once(server.listen(port, host), "listening");
  const model: ScriptedModel = {
    url: `${tls ? "https" : "http"}://${host}:${(server.address() as AddressInfo).port}`,
    requests: [],
    billed: [],
    script,
    async close() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
  server.on("request", (request, response) => {
    // Clients do not retry a 400, so a broken script shows at once.
    answer(model, request, response).catch((error) =>
      sendFailure(response, { error: { status: 400, message: `The script failed: ${error}` } }),
    );
  });
  return model;
}

async function answer(model: ScriptedModel, incoming: IncomingMessage, response: ServerResponse) {
  if (incoming.method === "POST" && /\/v1\/messages\/count_tokens(\?|$)/.test(incoming.url ?? "")) {
    const tokens = Math.ceil((await text(incoming)).length / 4);
    response.writeHead(200, { "content-type": "application/json" });
    return void response.end(JSON.stringify({ input_tokens: tokens }));
  }
  if (incoming.method !== "POST" || !/\/v1\/messages(\?|$)/.test(incoming.url ?? "")) {
    return sendFailure(response, { error: { status: 404, message: "Only POST /v1/messages." } });
  }
  const request = parseRequest(incoming.headers, (await json(incoming)) as MessagesBody);
  model.requests.push(request);
  const reply = await model.script(request);
  const tokens = tokensOf(reply);
  if (tokens) model.billed.push(tokens);
  sendReply(response, request.body, reply);
}
