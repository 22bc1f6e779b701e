import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import https from "node:https";
import { pipeline } from "node:stream";
import { afterAll } from "vitest";

/** Answers the request itself and gives true, or lets it through to the registry. */
export type Script = (request: IncomingMessage, response: ServerResponse) => unknown;

const servers: ReturnType<typeof createServer>[] = [];
afterAll(() => {
  for (const server of servers) server.close().closeAllConnections();
});

/** A server before a real registry, which a test scripts to behave as other registries do. */
export async function startFront(
  registry: { host: string },
  { script, tls }: { script?: Script; tls?: { key: string; cert: string } } = {},
) {
  const front = {
    host: "",
    script,
    seen: [] as { method?: string; url: string; authorization?: string }[],
  };
  const handle = async (incoming: IncomingMessage, response: ServerResponse) => {
    const { method, url = "", headers } = incoming;
    incoming.on("error", () => {});
    front.seen.push({ method, url, authorization: headers.authorization });
    if (await front.script?.(incoming, response)) return;
    const forwarded = { ...headers, "x-forwarded-proto": tls ? "https" : "http" };
    const onward = request(`http://${registry.host}${url}`, { method, headers: forwarded });
    onward.on("response", (answer) => {
      // pipeline throws if the client has left.
      if (response.destroyed) return void answer.destroy();
      response.writeHead(answer.statusCode ?? 500, { ...answer.headers, ...response.getHeaders() });
      pipeline(answer, response, () => {});
    });
    incoming.pipe(onward).on("error", () => response.destroy());
  };
  const listener = (incoming, response) =>
    handle(incoming, response).catch(() => response.destroy());
  const server = tls ? https.createServer(tls, listener) : createServer(listener);
  servers.push(server.on("error", () => {}));
  await once(server.listen(0, "127.0.0.1"), "listening");
  front.host = `127.0.0.1:${server.address().port}`;
  return front;
}

export function answer(response: ServerResponse, status: number, headers = {}, body?: unknown) {
  return response.writeHead(status, headers).end(body === undefined ? "" : JSON.stringify(body));
}
