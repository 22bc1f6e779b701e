import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";

/** Serves the repositories under `root` to whoever has the token. `/moved/…` goes to `movedTo`. */
export async function startGitServer(
  root: string,
  token: string | undefined,
  host: { listen: string; name: string },
  movedTo = "",
) {
  const seen = { passwords: [] as string[], requests: 0, bytes: 0 };
  const server = createServer((request, response) => {
    const { url = "", headers } = request;
    const password = atob(headers.authorization?.split(" ")[1] ?? "").split(":")[1];
    seen.requests += 1;
    if (password) seen.passwords.push(password);
    if (password !== token) {
      response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
    } else if (url.startsWith("/moved/")) {
      response.writeHead(302, { location: movedTo + url.slice("/moved".length) }).end();
    } else {
      runBackend(root, request, response).on("data", ({ length }) => {
        seen.bytes += length;
      });
    }
  });
  await once(server.listen(0, host.listen).unref(), "listening");
  return { url: `http://${host.name}:${(server.address() as AddressInfo).port}`, seen };
}

/** Answers with git's CGI program, whose output it gives. A pack is sent on as it is made. */
function runBackend(root: string, request: IncomingMessage, response: ServerResponse) {
  const { pathname, search } = new URL(request.url ?? "", "http://git");
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: root,
    GIT_HTTP_EXPORT_ALL: "1",
    GIT_PROTOCOL: request.headers["git-protocol"]?.toString(),
    PATH_INFO: pathname,
    QUERY_STRING: search.slice(1),
    REQUEST_METHOD: request.method,
    CONTENT_TYPE: request.headers["content-type"],
    HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
  };
  const backend = spawn("git", ["http-backend"], { env, stdio: ["pipe", "pipe", "ignore"] });
  request.pipe(backend.stdin).on("error", () => {});
  response.on("error", () => {});
  let head = Buffer.alloc(0);
  backend.stdout.on("data", (chunk: Buffer) => {
    if (response.headersSent) return void response.write(chunk);
    head = Buffer.concat([head, chunk]);
    const split = head.indexOf("\r\n\r\n");
    if (split === -1) return;
    const lines = head.toString("latin1", 0, split).split("\r\n");
    const { Status = "200", ...headers } = Object.fromEntries(
      lines.map((line) => line.split(": ")),
    );
    response.writeHead(Number.parseInt(Status, 10), headers).write(head.subarray(split + 4));
  });
  return backend.stdout.on("end", () => response.end());
}
