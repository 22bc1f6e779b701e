import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { hasReason, messageOf, PromoteError } from "../../core/error.ts";
import { findRun, listRuns } from "../../workflow/journal/runs.ts";
import type { RunSummary } from "../../workflow/journal/summary.ts";
import { type Html, html } from "./html.ts";
import { layout } from "./layout.ts";
import { listPage } from "./list-page.ts";
import { runPage } from "./run-page.ts";

interface Answer {
  status: number;
  headers: Record<string, string>;
  body?: string | Buffer;
}

/** The build puts these in a folder beside the CLI's own files. */
const ASSETS: Record<string, string> = { "/page.css": "text/css", "/live.js": "text/javascript" };

const NO_TOKEN = "Open the address that `promote workflow ui` printed.";

const HEADERS = {
  "cache-control": "no-store",
  "x-content-type-options": "nosniff",
  "content-security-policy":
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; frame-ancestors 'none'",
};

/** Serves the project's runs on loopback, and gives the address of the list, with its token. */
export async function serveRuns(root: string, port: number): Promise<string> {
  const cache = new Map<string, RunSummary>();
  const token = randomBytes(16).toString("hex");
  const server = createServer((request, response) => {
    // Cookies are shared by a host's ports, and two projects may be served at once.
    const cookie = `promote-${request.socket.localPort}=${token}`;
    const admitted = hasToken(request, token);
    if (admitted) response.setHeader("set-cookie", `${cookie}; Path=/; HttpOnly; SameSite=Strict`);
    void (admitted ? route(request, root, cache) : Promise.resolve(problem(403, NO_TOKEN)))
      .catch((error) => problem(hasReason(error, "run_not_found") ? 404 : 500, messageOf(error)))
      .then(({ status, headers, body }) => {
        response.writeHead(status, { ...HEADERS, ...headers }).end(body);
      });
  });
  try {
    await once(server.listen(port, "127.0.0.1"), "listening");
  } catch (error) {
    throw new PromoteError("usage", `Cannot listen on port ${port}: ${messageOf(error)}`, {
      hint: "Choose another --port, or leave it out.",
    });
  }
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/workflows?token=${token}`;
}

/** Only its owner may read a journal, but every user of the machine can reach loopback. */
function hasToken({ url, headers }: IncomingMessage, token: string): boolean {
  const offered = `${url} ${headers.cookie}`.match(/(?<==)[\da-f]{32}/g) ?? [];
  return offered.some((each) => timingSafeEqual(Buffer.from(each), Buffer.from(token)));
}

async function route(
  { method, url = "/", headers }: IncomingMessage,
  root: string,
  cache: Map<string, RunSummary>,
): Promise<Answer> {
  // A site that points its own name at 127.0.0.1 could otherwise read every prompt.
  if (!/^(127\.0\.0\.1|localhost)(:\d+)?$/.test(headers.host ?? "")) {
    return problem(403, "Open this page as localhost or 127.0.0.1.");
  }
  if (method !== "GET" && method !== "HEAD") return problem(405, "This page is read-only.");
  const { pathname, searchParams } = new URL(url, "http://localhost");
  const type = ASSETS[pathname];
  if (type) {
    const body = await readFile(join(import.meta.dirname, "page", pathname));
    return { status: 200, headers: { "content-type": type }, body };
  }
  if (pathname === "/") return { status: 302, headers: { location: "/workflows" } };
  const [known, runId] = /^\/workflows(?:\/([\w-]+))?\/?$/.exec(pathname) ?? [];
  if (!known) return problem(404, "There is no such page.");
  if (!runId) return page(200, listPage(await listRuns(root, cache)));
  const run = await findRun(root, runId);
  return page(200, runPage(run, run.agents[Number(searchParams.get("agent")) - 1]));
}

function problem(status: number, message: string): Answer {
  return page(status, layout(String(status), false, html`<p class="error">${message}</p>`));
}

function page(status: number, { markup }: Html): Answer {
  return { status, headers: { "content-type": "text/html; charset=utf-8" }, body: markup };
}
