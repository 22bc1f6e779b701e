import { once } from "node:events";
import http from "node:http";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { ModelGateway } from "../../harness-lib/gateway/gateway.ts";
import { PiRuntime, planLeaf, runLeaf } from "../../harness-lib/index.ts";
import { localSandboxes } from "./local-leaf.ts";

export const PROVIDER_KEY = "made-up-$provider-key!";

/** A provider on loopback that answers as `respond` says, and keeps what it was sent. */
export async function startProvider(respond: (response: http.ServerResponse, request) => unknown) {
  const provider = { url: "", requests: [], respond };
  const server = http.createServer(async (incoming, response) => {
    const raw = await buffer(incoming).catch(() => undefined);
    if (!raw) return;
    const { url, headers } = incoming;
    const request = { url, headers, raw, body: JSON.parse(raw.toString()), isClosed: false };
    response.on("close", () => {
      request.isClosed = true;
    });
    provider.requests.push(request);
    await provider.respond(response, request);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  provider.url = `http://127.0.0.1:${server.address().port}`;
  onTestFinished(() => server.close().closeAllConnections());
  return provider;
}

/** A gateway for one test. `medium` costs $3 and $15 for a million tokens, and `unpriced` nothing known. */
export async function startGateway(baseUrl: string, settings = {}) {
  const { models } = await PiRuntime.create({
    baseUrl,
    apiKey: PROVIDER_KEY,
    default: "sonnet",
    aliases: { sonnet: "medium", opus: "large", haiku: "unpriced" },
    prices: {
      medium: { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 },
      large: { input: 30, output: 150 },
    },
    ...settings,
  });
  const gateway = await ModelGateway.start(models, {
    port: 0,
    address: "127.0.0.1",
    host: "127.0.0.1",
  });
  onTestFinished(() => gateway.close());
  return Object.assign(gateway, { models });
}

/** A running leaf whose model calls the test makes, in the place of Claude Code. */
export async function openLeaf(
  gateway: ModelGateway,
  { fields = {}, models = [], env = {}, ...options } = {},
) {
  const [granted, finished] = [Promise.withResolvers(), Promise.withResolvers()];
  const runtime = {
    name: "stand-in",
    features: [],
    secrets: gateway.secrets,
    plan: () => async (leaf) => {
      using grant = gateway.grant(leaf, models);
      granted.resolve(grant);
      await Promise.race([finished.promise, once(leaf.signal, "abort")]);
      leaf.signal.throwIfAborted();
      return "Done.";
    },
  };
  const envelope = { sessionId: "leaf-1", kind: "prompt", prompt: "Go.", ...fields };
  const plan = await planLeaf(envelope, undefined, runtime);
  const outcome = runLeaf(plan, { sandbox: localSandboxes(env)(), ...options });
  const grant = await granted.promise;
  const url = grant.variables.ANTHROPIC_BASE_URL ?? grant.variables.ANTHROPIC_BEDROCK_BASE_URL;
  const end = () => {
    finished.resolve();
    return outcome;
  };
  onTestFinished(async () => void (await end()));
  const call = (body = {}, { path = "/v1/messages?beta=true", headers = {}, ...init } = {}) => {
    const request = { model: "medium", messages: [{ role: "user", content: "Hi." }], ...body };
    return fetch(url + path, {
      method: "POST",
      headers: { "x-api-key": grant.token, ...headers },
      body: JSON.stringify(request),
      ...init,
    });
  };
  return { grant, url, outcome, end, call };
}

/** The events of an answer, without its end if there is no `final` usage. */
export function answerEvents(text: string, usage: object, final?: object) {
  const opening = [
    { type: "message_start", message: { role: "assistant", content: [], usage } },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    { type: "content_block_delta", index: 0, delta: { type: "text_delta", text } },
  ];
  const closing = [
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: final },
    { type: "message_stop" },
  ];
  return final ? [...opening, ...closing] : opening;
}

export function asServerSent(events: { type: string }[]): string {
  return events.map((each) => `event: ${each.type}\ndata: ${JSON.stringify(each)}\n\n`).join("");
}
