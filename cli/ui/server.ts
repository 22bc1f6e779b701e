import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { messageOf, PromoteError } from "../../core/error.ts";
import { html } from "./html.ts";
import { notice } from "./parts.ts";
import { type Answer, htmlAnswer, Site, type Sources } from "./site.ts";

/** The build puts these in a folder beside the CLI's own files. */
const ASSETS: Record<string, string> = { "/page.css": "text/css", "/live.js": "text/javascript" };

const HEADERS = {
  "cache-control": "no-store",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
  "cross-origin-resource-policy": "same-origin",
  "content-security-policy":
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; style-src 'self'; style-src-attr 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
};

/** Serves the page on loopback, and gives its address, with the token. */
export async function servePage(sources: Sources, port: number): Promise<string> {
  const site = new Site(sources);
  const token = randomBytes(16).toString("hex");
  const server = createServer((request, response) => {
    void answer(request, site, token)
      .catch((error) => refusal(500, messageOf(error)))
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
  const path = sources.cluster ? "/" : "/workflows";
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}${path}?token=${token}`;
}

async function answer(request: IncomingMessage, site: Site, token: string): Promise<Answer> {
  const { method, url = "/", headers } = request;
  // A site that points its own name at 127.0.0.1 could otherwise read every prompt.
  if (!/^(127\.0\.0\.1|localhost)(:\d+)?$/.test(headers.host ?? "")) {
    return refusal(403, "Open this page as localhost or 127.0.0.1.");
  }
  if (method !== "GET" && method !== "HEAD") return refusal(405, "This page is read-only.");
  const { pathname, searchParams } = new URL(url, "http://localhost");
  const type = ASSETS[pathname];
  if (type) {
    const body = await readFile(join(import.meta.dirname, "page", pathname));
    return { status: 200, headers: { "content-type": type }, body };
  }
  // Every user of the machine can reach loopback. A cookie would not do, since the browser would
  // also send it to their servers on other ports.
  const { token: inAddress, ...query } = Object.fromEntries(searchParams);
  if (!isSame(inAddress ?? headers.authorization?.replace("Bearer ", "") ?? "", token)) {
    return refusal(403, "Open the address that promote printed when it began to serve this page.");
  }
  return site.answer(pathname, query);
}

function isSame(offered: string, token: string): boolean {
  const [a, b] = [Buffer.from(offered), Buffer.from(token)];
  return a.length === b.length && timingSafeEqual(a, b);
}

/** It tells nothing of the project or the cluster. A browser that has the token asks again. */
function refusal(status: number, message: string): Answer {
  const content = html`<div id="refused">${notice("bad", message)}</div>`;
  return htmlAnswer(status, { title: String(status), content }, {});
}
