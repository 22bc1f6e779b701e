import http, { type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import https from "node:https";
import { MiB } from "../../core/bundle/limits.ts";
import type { ProviderRequest } from "./dialect.ts";

/** The longest answer, streamed a token at a time, is a third of this. */
const MAX_ANSWER_BYTES = 64 * MiB;

const TO_PROVIDER =
  /^(accept|user-agent|anthropic-(version|beta)|x-app|x-claude-code-.*|x-stainless-.*|x-amzn-bedrock-accept)$/;
const TO_CALLER =
  /^(content-type|retry-after(-ms)?|x-should-retry|request-id|anthropic-ratelimit-.*|x-amzn-(requestid|errortype|bedrock-.*))$/;

/** Not `fetch`, which follows redirects with the key, and gives up on an answer after five minutes. */
export function send(
  { url, headers, body }: ProviderRequest,
  signal: AbortSignal,
): Promise<IncomingMessage> {
  const { request } = url.protocol === "https:" ? https : http;
  return new Promise((resolve, reject) => {
    const outgoing = request(url, { method: "POST", headers }, resolve).on("error", reject);
    // The option `signal` would put its error on a socket that may be back in the pool, with no
    // listener, which ends the process.
    signal.addEventListener("abort", () => {
      outgoing.destroy();
      reject(signal.reason);
    });
    outgoing.end(body);
  });
}

export async function* bounded(answer: IncomingMessage): AsyncIterable<Buffer> {
  let size = 0;
  for await (const chunk of answer) {
    size += chunk.length;
    if (size > MAX_ANSWER_BYTES) throw new Error("The answer is over 64 MiB.");
    yield chunk;
  }
}

/** The caller's headers that say what it wants, and none that could say who pays. */
export function headersForProvider(
  caller: IncomingHttpHeaders,
  installation: Record<string, string>,
): Record<string, string> {
  const own = Object.entries(installation).map(([name, value]) => [name.toLowerCase(), value]);
  return {
    ...matching(caller, TO_PROVIDER),
    "content-type": "application/json",
    "accept-encoding": "identity",
    ...Object.fromEntries(own),
  };
}

export function headersForCaller({ headers }: IncomingMessage): Record<string, string> {
  return matching(headers, TO_CALLER);
}

function matching(headers: IncomingHttpHeaders, names: RegExp): Record<string, string> {
  const kept = Object.entries(headers).filter(([name]) => names.test(name));
  return Object.fromEntries(kept.map(([name, value]) => [name, String(value)]));
}
