import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

/** Serves the repositories under `root` to whoever has the token. `/moved/…` goes to `movedTo`. */
export async function startGitServer(
  root: string,
  token: string,
  host: { listen: string; name: string },
  movedTo = "",
) {
  const seen = { passwords: [] as string[], requests: 0, bytes: 0 };
  const server = createServer(async (request, response) => {
    const { pathname, search } = new URL(request.url, "http://git");
    const password = atob(request.headers.authorization?.split(" ")[1] ?? "").split(":")[1];
    seen.requests += 1;
    if (password) seen.passwords.push(password);
    if (password !== token)
      return response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
    if (pathname.startsWith("/moved/"))
      return response.writeHead(302, { location: movedTo + request.url.slice(6) }).end();

    const env = {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: root,
      GIT_HTTP_EXPORT_ALL: "1",
      GIT_PROTOCOL: request.headers["git-protocol"],
      PATH_INFO: pathname,
      QUERY_STRING: search.slice(1),
      REQUEST_METHOD: request.method,
      CONTENT_TYPE: request.headers["content-type"],
      HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
    };
    const backend = spawn("git", ["http-backend"], { env, stdio: ["pipe", "pipe", "ignore"] });
    request.pipe(backend.stdin).on("error", () => {});
    const reply = await buffer(backend.stdout);
    const split = reply.indexOf("\r\n\r\n");
    const lines = reply.toString("latin1", 0, split).split("\r\n");
    const { Status = "200", ...headers } = Object.fromEntries(
      lines.map((line) => line.split(": ")),
    );
    seen.bytes += reply.length;
    response.writeHead(Number.parseInt(Status, 10), headers).end(reply.subarray(split + 4));
  });
  await once(server.listen(0, host.listen).unref(), "listening");
  return { url: `http://${host.name}:${server.address().port}`, seen };
}
