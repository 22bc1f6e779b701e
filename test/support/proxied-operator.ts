import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { afterAll, beforeAll, beforeEach } from "vitest";
import { readInstallation, readSecret } from "../../core/installation.ts";
import { connectToPod } from "../../core/kube/pod-stream.ts";
import { ROOT, tempDir, writeTree } from "./files.ts";

async function listen(server: net.Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

/**
 * Runs operators as local processes under the chart's service account, with a proxy in front of
 * both the API server and Redis. A test sets `hooks` to watch or disturb what passes.
 */
export function useProxiedOperators(ns) {
  const rig = {
    hooks: {} as {
      /** Gives true if it has dealt with the request. */
      request?(request: http.IncomingMessage, response: http.ServerResponse): boolean | undefined;
      /** Called with the bytes sent so far over one exec. Gives true to cut it. */
      exec?(sent: number): boolean | undefined;
      /** Gives true to cut the connection. */
      redis?(command: string): boolean | undefined;
    },
    requests: [] as string[],
    watches: new Set<http.ServerResponse>(),
    start,
  };
  const children = new Set<ReturnType<typeof spawn>>();
  const servers = [
    http.createServer(onRequest).on("upgrade", onUpgrade),
    net.createServer(onRedis),
  ];
  let env: NodeJS.ProcessEnv;
  let ca: Buffer;
  let token: string;

  beforeAll(async () => {
    ca = await ns.api.withCredentials(async (options) => options.ca);
    token = await ns.kubectl("create", "token", "promote-operator");
    const [apiPort, redisPort] = await Promise.all(servers.map(listen));
    const installation = await readInstallation(ns.api);
    Object.assign(installation.redis, { host: "127.0.0.1", port: redisPort });
    const kubeconfig = JSON.stringify({
      clusters: [
        {
          name: "c",
          cluster: { server: `http://127.0.0.1:${apiPort}` },
        },
      ],
      users: [{ name: "u", user: {} }],
      contexts: [{ name: "x", context: { cluster: "c", user: "u", namespace: ns.name } }],
      "current-context": "x",
    });
    env = {
      KUBECONFIG: join(writeTree(tempDir(), { kubeconfig }), "kubeconfig"),
      PROMOTE_INSTALLATION: JSON.stringify(installation),
      PROMOTE_REDIS_PASSWORD: await readSecret(ns.api, "promote-redis", "password"),
    };
  });
  beforeEach(() => {
    rig.hooks = {};
    for (const child of children) child.kill("SIGKILL");
  });
  afterAll(() => {
    for (const child of children) child.kill("SIGKILL");
    for (const server of servers) server.close();
  });

  function start(identity = "first") {
    const child = spawn(
      process.execPath,
      ["--no-deprecation", join(ROOT, "dist/operator/main.js")],
      {
        env: { ...env, PROMOTE_IDENTITY: identity, PROMOTE_PORT: "0" },
        stdio: ["ignore", "pipe", "inherit"],
      },
    );
    children.add(child);
    let text = "";
    child.stdout.on("data", (chunk) => {
      text += chunk;
    });
    const log = () =>
      text
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    return {
      log,
      exited: once(child, "exit"),
      kill: (signal = "SIGKILL") => child.kill(signal),
      leads: () => log().some(({ msg }) => msg === "Leading."),
      get: (path: string) =>
        fetch(`http://127.0.0.1:${log().find(({ port }) => port)?.port}${path}`),
    };
  }

  function forward({ url, method, headers }: http.IncomingMessage) {
    const { host: _, ...rest } = { ...headers, authorization: `Bearer ${token}` };
    return https.request(ns.api.server + url, { method, headers: rest, ca, agent: false });
  }

  function onRequest(request: http.IncomingMessage, response: http.ServerResponse) {
    rig.requests.push(`${request.method} ${request.url}`);
    if (rig.hooks.request?.(request, response)) return;
    const upstream = forward(request).on("error", () => response.destroy());
    upstream.on("response", (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      if (request.url.includes("watch=true")) rig.watches.add(response);
      void passOn(answer, response).then(() => rig.watches.delete(response));
    });
    request.pipe(upstream);
  }

  function onUpgrade(request: http.IncomingMessage, client: net.Socket) {
    client.on("error", () => {});
    const upstream = forward(request).on("error", () => client.destroy());
    upstream.on("response", () => client.destroy());
    upstream.end().on("upgrade", (answer, server, head) => {
      const headers = Object.entries(answer.headers).map(
        ([name, value]) => `${name}: ${value}\r\n`,
      );
      client.write(`HTTP/1.1 101 Switching Protocols\r\n${headers.join("")}\r\n`);
      client.write(head);
      let sent = 0;
      client.on("data", (chunk) => {
        sent += chunk.length;
        if (rig.hooks.exec?.(sent)) client.destroy();
      });
      void passOn(client, server, client);
    });
  }

  function onRedis(client: net.Socket) {
    client.on("error", () => {});
    connectToPod(ns.api, "promote-redis-0", 6379).then(
      (server) => {
        client.on("data", (chunk) => rig.hooks.redis?.(String(chunk)) && client.destroy());
        void passOn(client, server, client);
      },
      () => client.destroy(),
    );
  }

  return rig;
}

/** A test may kill the operator before its answer comes, and `pipeline` then refuses to start. */
function passOn(...streams) {
  return pipeline(streams).catch(() => {
    for (const stream of streams) stream.destroy();
  });
}
