import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { WebSocketServer } from "ws";
import { tempDir } from "./files.ts";

/** A name of the stand-in API server that only the proxies below can look up. */
export const HIDDEN_HOST = "api.cluster.test";

const keys = tempDir();

/** A certificate and its key, as PEM. It signs itself unless `issuer` names an earlier one. */
export function certificate(name: string, issuer?: string, names = "DNS:none.test") {
  const signedBy = issuer ? `-CA ${issuer}.crt -CAkey ${issuer}.key` : "";
  const command = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name}
    -addext subjectAltName=${names} -keyout ${name}.key -out ${name}.crt ${signedBy}`;
  execFileSync("openssl", command.trim().split(/\s+/), { cwd: keys, stdio: "pipe" });
  const read = (extension) => readFileSync(join(keys, `${name}.${extension}`), "utf8");
  return { cert: read("crt"), key: read("key") };
}

export const authority = certificate("authority");
export const serving = certificate(
  "server",
  "authority",
  `IP:127.0.0.1,IP:192.0.2.7,DNS:${HIDDEN_HOST}`,
);

export async function listen(server: net.Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return server.address().port;
}

/**
 * Stands in for an API server that holds nothing, and notes who each request says it is from.
 * `refuse` may give a status and headers in place of the answer.
 */
export async function startApiServer({ plain = false } = {}) {
  const mock = { port: 0, url: "", seen: [], refuse: (_caller) => undefined };

  function note(request: http.IncomingMessage) {
    const caller: Record<string, unknown> = {};
    for (const [name, values] of Object.entries(request.headersDistinct)) {
      if (!/^(authorization|impersonate-)/.test(name)) continue;
      caller[name] = values.map((value) => Buffer.from(value, "latin1").toString()).join(" | ");
    }
    const name = request.socket.getPeerCertificate?.().subject?.CN;
    if (name) caller.certificate = name;
    const prefix = request.url.split(/\/(?:apis?|version)\b/)[0];
    if (prefix) caller.prefix = prefix;
    mock.seen.push(caller);
    return mock.refuse(caller) ?? [];
  }

  const tls = { ...serving, ca: authority.cert, requestCert: true, rejectUnauthorized: false };
  const server = plain ? http.createServer() : https.createServer(tls);
  server.on("request", (request, response) => {
    const [status = 200, headers] = note(request);
    response.writeHead(status, { "content-type": "application/json", ...headers });
    response.end(JSON.stringify({ gitVersion: "v1.34.0", metadata: {}, items: [] }));
  });
  new WebSocketServer({
    server,
    verifyClient({ req }, done) {
      const [status, headers] = note(req);
      done(!status, status, undefined, headers);
    },
  }).on("connection", (socket) => {
    // An exec of `cat`: what comes as stream 0 goes back as stream 1.
    socket.on("message", (frame: Buffer) => socket.send(frame.fill(1, 0, 1)));
  });
  mock.port = await listen(server);
  mock.url = `${plain ? "http" : "https"}://127.0.0.1:${mock.port}`;
  return mock;
}

/** An HTTP proxy and a SOCKS5 one. Whatever host is asked for, they connect to its port on loopback. */
export async function startProxies() {
  const asked: string[] = [];
  function tunnel(client: net.Socket, port: number, greeting: string | Buffer) {
    client.write(greeting);
    pipeline(client, net.connect(port, "127.0.0.1"), client, () => {});
  }
  const web = http.createServer().on("connect", ({ url, headers }, client) => {
    const login = atob(headers["proxy-authorization"]?.split(" ")[1] ?? "");
    asked.push(`${login && `${login}@`}${url.split(":")[0]}`);
    tunnel(client, Number(url.split(":")[1]), "HTTP/1.1 200 OK\r\n\r\n");
  });
  const socks = net.createServer(async (client) => {
    await once(client, "data");
    client.write(Buffer.of(5, 0));
    const [request] = await once(client, "data");
    asked.push(`socks:${request.subarray(5, -2)}`);
    const port = request.readUInt16BE(request.length - 2);
    tunnel(client, port, Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
  });
  const [webPort, socksPort] = await Promise.all([web, socks].map(listen));
  return { asked, web: `127.0.0.1:${webPort}`, socks: `127.0.0.1:${socksPort}` };
}

export function kubeconfigOf(cluster: object, user: object) {
  return {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "c", cluster }],
    users: [{ name: "u", user }],
    contexts: [{ name: "x", context: { cluster: "c", user: "u" } }],
    "current-context": "x",
  };
}

export const PLUGIN_VERSION = "client.authentication.k8s.io/v1";

/** A kubeconfig's `exec` that runs shell, in which `token VALUE` and `credential JSON` answer. */
export function plugin(script: string, more: object = {}) {
  const functions = `
    credential() { printf '{"kind":"ExecCredential","apiVersion":"${PLUGIN_VERSION}","status":%s}' "$1"; }
    token() { credential "{\\"token\\":\\"$1\\"}"; }`;
  return {
    apiVersion: PLUGIN_VERSION,
    interactiveMode: "IfAvailable",
    command: "sh",
    args: ["-c", `${functions}\n${script}`],
    ...more,
  };
}
