import { timingSafeEqual } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { digestOf } from "../../core/digest.ts";
import { messageOf, PromoteError } from "../../core/error.ts";
import { isOfKind, type Reason, reasons } from "../../core/reasons/index.ts";
import { readJson } from "./body.ts";
import type { Route } from "./request.ts";
import type { Services } from "./services.ts";

const CALLER_LEFT = new PromoteError("harness_unreachable", "The caller left.");

export interface HttpOptions {
  routes: Record<string, Route | undefined>;
  token: string;
  isReady(): boolean;
  /** Aborts when the replica is about to exit, with the answer for callers that still wait. */
  closed: AbortSignal;
}

/** The API, for Node's HTTP/1.1 server and for the compatible interface of its HTTP/2 one. */
export function requestHandler(services: Services, options: HttpOptions) {
  // One listener for all, since adding one to a signal walks those that it has.
  const callers = new Set<AbortController>();
  options.closed.addEventListener("abort", () => {
    for (const caller of callers) caller.abort(options.closed.reason);
  });
  return (request: IncomingMessage, response: ServerResponse): void => {
    const gone = new AbortController();
    callers.add(gone);
    response.on("close", () => {
      callers.delete(gone);
      gone.abort(CALLER_LEFT);
    });
    serve(services, options, request, response, gone.signal).catch((error) => {
      if (response.headersSent) return response.destroy();
      const reason = error instanceof PromoteError ? error.code : "harness_error";
      if (reason === "harness_error") services.log.error({ err: error }, "A request failed.");
      services.metrics.refused.inc({ reason });
      if (reason === "bad_token") response.setHeader("www-authenticate", "Bearer");
      const json = { status: "failed", reason, message: messageOf(error), hint: error.hint };
      return sendJson(response, statusFor(reason), json);
    });
  };
}

async function serve(
  services: Services,
  options: HttpOptions,
  request: IncomingMessage,
  response: ServerResponse,
  signal: AbortSignal,
) {
  const { pathname, searchParams } =
    URL.parse(request.url ?? "", "http://harness") ?? new URL("http://harness");
  if (pathname === "/healthz") return void response.end("ok\n");
  if (pathname === "/readyz") return void response.writeHead(options.isReady() ? 200 : 503).end();
  if (pathname === "/metrics") {
    const { registry } = services.metrics;
    const text = await registry.metrics();
    return void response.writeHead(200, { "content-type": registry.contentType }).end(text);
  }
  authenticate(request, options.token);
  const name = `${request.method} ${pathname}`;
  const route = options.routes[name];
  if (!route) {
    return sendJson(response, 404, { reason: "invalid_request", message: `There is no ${name}.` });
  }
  const body = request.method === "POST" ? await readJson(request, route.maxBodyBytes) : undefined;
  const answer = await route(services, {
    query: Object.fromEntries(searchParams),
    body,
    signal,
  });
  if ("json" in answer) return sendJson(response, answer.status ?? 200, answer.json);
  response.writeHead(200, { "content-type": "application/x-ndjson" });
  await pipeline(answer.lines, response);
}

/** 422 says that the request is well formed, and that the leaf cannot run. */
function statusFor(reason: Reason): number {
  return reasons[reason].http ?? (isOfKind(reason, "unreachable", "service", "access") ? 503 : 422);
}

function authenticate({ headers }: IncomingMessage, token: string): void {
  const [, given = ""] = /^Bearer +(.+)$/i.exec(headers.authorization ?? "") ?? [];
  const hash = (text: string) => Buffer.from(digestOf(text.trim()));
  if (given && timingSafeEqual(hash(given), hash(token))) return;
  throw new PromoteError("bad_token", "The bearer token is missing or wrong.");
}

function sendJson(response: ServerResponse, status: number, json: object): void {
  response
    .writeHead(status, { "content-type": "application/json" })
    .end(`${JSON.stringify(json)}\n`);
}
