import { createServer } from "node:https";
import { connect } from "node:net";
import { WebSocketServer } from "ws";
import { authority, kubeconfigOf, listen, serving } from "./api-server.ts";
import { TOKEN } from "./replica.ts";

export const POOL_LABEL = "promote.dev/pool";

const INSTALLATION = {
  version: "0.3.0",
  formatVersions: [1],
  poolLabel: POOL_LABEL,
  pools: ["default"],
  redis: {
    ...{ keyPrefix: "", host: "", port: 0, tunnel: { pod: "", port: 0 } },
    pusher: { username: "", secret: "", key: "" },
  },
  harness: { secret: "harness", key: "token", port: 8081 },
  spending: { dayUsd: 200 },
};

export function readyPod(name: string, labels = {}) {
  const metadata = { name, labels, creationTimestamp: new Date(Date.now() - 7.2e6).toISOString() };
  const status = { conditions: [{ type: "Ready", status: "True" }] };
  return { metadata, spec: { nodeName: "node-1" }, status };
}

/**
 * An API server that lists `objects` by their plural, and forwards ports to a harness in this
 * process. A user's name is their token, and `viewer` may read no Secret.
 */
export async function startStandInCluster(objects: Record<string, object[]>, harnessPort: number) {
  function answer(url: URL, user: string) {
    const [plural, name] = url.pathname.replace(/.*\/namespaces\/\w+\//, "").split("/");
    if (url.pathname.endsWith("reviews")) return { status: { userInfo: { username: user } } };
    if (plural === "configmaps")
      return { data: { "installation.json": JSON.stringify(INSTALLATION) } };
    if (plural === "secrets") return user !== "viewer" && { data: { token: btoa(TOKEN) } };
    if (url.search.includes("harness")) return { items: [readyPod("promote-harness-0")] };
    const items = objects[plural] ?? [];
    return name ? items.find(({ metadata }) => metadata.name === name) : { items };
  }
  const server = createServer(serving, (request, response) => {
    const user = request.headers.authorization.replace("Bearer ", "");
    const body = answer(new URL(request.url, "http://api"), user);
    const refusal = { kind: "Status", message: `${user} cannot get ${request.url}` };
    response.writeHead(body ? 200 : 403).end(JSON.stringify(body || refusal));
  });
  new WebSocketServer({ server }).on("connection", (socket) => {
    const harness = connect(harnessPort, "127.0.0.1").on("error", () => {});
    // A frame starts with its stream's number, and the stream with the port's.
    socket.send(Buffer.of(0, 0, 0));
    harness.on("data", (data) => socket.send(Buffer.concat([Buffer.of(0), data])));
    socket.on("message", (frame: Buffer) => harness.write(frame.subarray(1)));
    socket.on("error", () => {}).on("close", () => harness.destroy());
  });
  const cluster = {
    server: `https://127.0.0.1:${await listen(server)}`,
    "certificate-authority-data": btoa(authority.cert),
  };
  return { kubeconfigOf: (token: string) => JSON.stringify(kubeconfigOf(cluster, { token })) };
}
