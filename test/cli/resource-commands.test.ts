import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { laptop } from "../support/laptop.ts";

const [OLD, NEW] = ["a", "b"].map((digit) => `sha256:${digit.repeat(64)}`);
const OWNER = "ann (/home/ann/.claude)";
const specOf = (digest) => ({
  digest,
  pool: "default",
  lockfile: { digest, options: { name: "billing" }, personalFiles: 2 },
});
const BUNDLE = {
  metadata: {
    name: "billing",
    uid: "1",
    annotations: { "promote.dev/pushed-by": "ann", "promote.dev/personal-files-of": OWNER },
  },
  spec: specOf(NEW),
  status: { digest: NEW, revisions: [{ digest: NEW }, { digest: OLD }] },
};
const INSTALLATION = {
  version: "0",
  formatVersions: [1, 2],
  poolLabel: "pool",
  redis: {
    ...{ keyPrefix: "p", host: "redis", port: 1, tunnel: { pod: "redis", port: 1 } },
    pusher: { username: "pusher", secret: "redis", key: "password" },
  },
};
const READS = {
  promotedbundles: { items: [BUNDLE] },
  billing: BUNDLE,
  promote: { data: { "installation.json": JSON.stringify(INSTALLATION) } },
  controllerrevisions: {
    items: [OLD, NEW].map((digest, revision) => ({
      metadata: { annotations: { "promote.dev/pushed-by": "ann" } },
      revision,
      data: specOf(digest),
    })),
  },
};

/** An API server that answers reads by their last segment, and records and refuses writes. */
async function userOfApi() {
  const writes = [];
  const server = createServer(async (request, response) => {
    const name = new URL(request.url, "http://api").pathname.split("/").findLast(Boolean);
    if (request.method !== "GET") writes.push(await json(request));
    const body = request.method === "GET" && READS[name];
    response.writeHead(body ? 200 : 404).end(JSON.stringify(body || { details: { name } }));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const cluster = {
    server: `http://127.0.0.1:${server.address().port}`,
    "insecure-skip-tls-verify": true,
  };
  const config = {
    "current-context": "c",
    clusters: [{ name: "c", cluster }],
    contexts: [{ name: "c", context: { cluster: "c", user: "c" } }],
    users: [{ name: "c", user: {} }],
  };
  return { writes, ...laptop({ "~/.kube/config": JSON.stringify(config) }) };
}

test("a rollback keeps the record of whose personal files a bundle holds", async () => {
  const { promote, writes } = await userOfApi();
  await promote("rollback", "billing");
  expect(writes).toMatchObject([
    { spec: { digest: OLD }, metadata: { annotations: BUNDLE.metadata.annotations } },
  ]);
});

test("an empty name is not found", async () => {
  const { promote } = await userOfApi();
  expect((await promote("status", "")).stderr).toContain("[bundle_not_found]");
});

test("pull goes on to the store for a digest's first digits, but not for unknown ones", async () => {
  const { promote } = await userOfApi();
  expect((await promote("pull", "aaaaaaaaaaaa")).stderr).toContain("The Secret redis");
  expect((await promote("pull", "cccccccccccc")).stderr).toContain("[bundle_not_found]");
});

test("accept writes nothing for a digest that the resource no longer asks for", async () => {
  const { promote, writes } = await userOfApi();
  expect((await promote("accept", "aaaaaaaaaaaa")).stderr).toContain("may have replaced");
  expect(writes).toEqual([]);
  await promote("accept", "bbbbbbbbbbbb");
  expect(writes).toMatchObject([{ spec: { candidate: null } }]);
});
