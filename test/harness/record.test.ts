import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { parseDay } from "../../cli/days.ts";
import { parseLabels } from "../../cli/labels.ts";
import { digestOf } from "../../core/digest.ts";
import { Outbox } from "../../harness-lib/server/webhook/outbox.ts";
import { signatureHeaders } from "../../harness-lib/server/webhook/send.ts";
import { readWebhookSettings } from "../../harness-lib/server/webhook/settings.ts";
import { fakeRuntime } from "../support/fake-runtime.ts";
import { localSandboxes } from "../support/local-leaf.ts";
import { useRedis } from "../support/redis.ts";
import { startReplica } from "../support/replica.ts";
import { serveRepository } from "../support/repository.ts";

const SECRET = Buffer.alloc(32, "made up").toString("base64");
const store = useRedis();
const sandboxes = localSandboxes();
const hello = (sessionId: string, more = {}) => ({
  sessionId,
  kind: "prompt",
  prompt: "Hello.",
  ...more,
});

beforeEach(() => store.redis.flushall());

async function replicaWith(parts = {}) {
  const replica = await startReplica({ store, sandboxes, runtime: fakeRuntime(), ...parts });
  onTestFinished(replica.stop);
  return replica;
}

async function run(client, envelope) {
  await client.submit(envelope);
  return client.wait(envelope.sessionId);
}

test("a leaf keeps its first submitter, its labels and its envelope, and a summary outlives it", async () => {
  const { client, clientOf } = await replicaWith();
  const user = "oidc:Zoë O'Neil & co\n";
  const labels = { team: "<b>billing</b>", pr: "7" };
  const first = await run(clientOf(user), hello("a", { labels }));
  expect(first).toMatchObject({ submittedBy: "oidc:Zoë O'Neil & co ", labels, runtime: "fake" });
  const reordered = hello("a", { labels: { pr: "7", team: labels.team } });
  expect(await run(clientOf("another"), reordered)).toEqual(first);
  await expect(client.submit(hello("a"))).rejects.toMatchObject({ code: "session_conflict" });
  expect(await client.details("a")).toMatchObject({ envelope: reordered, expired: false });

  await run(client, hello("b"));
  const fingerprintOf020 = digestOf('{"sessionId":"b","kind":"prompt","prompt":"Hello."}');
  expect(await store.redis.hget("test:leaf:v1:record:b", "fingerprint")).toContain(
    fingerprintOf020,
  );

  await store.redis.del("test:leaf:v1:record:a", "test:leaf:v1:envelope:a");
  const ids = async (filter) => (await client.list(filter)).map(({ sessionId }) => sessionId);
  const since = parseDay("--since", "1d");
  expect(await ids({})).toEqual(["b"]);
  expect(await ids({ since })).toEqual(["b", "a"]);
  expect(await ids({ since, label: "pr=7" })).toEqual(["a"]);
  expect(await ids({ since, search: "ZOË" })).toEqual(["a"]);
  expect(await client.details("a")).toMatchObject({ summary: { labels }, expired: true });
  await expect(client.details("c")).rejects.toMatchObject({ code: "leaf_not_found" });
  expect((await client.usage({ by: "label", since })).rows).toMatchObject([
    { name: "(none)", turns: 1 },
    { name: "pr=7", turns: 1 },
    { name: "team=<b>billing</b>", turns: 1 },
  ]);
});

test("a leaf keeps the commit that it was given, also if it is cancelled", async () => {
  const { repoUrl, sh } = await serveRepository({ "README.md": "Read me.\n" });
  const runtime = Object.assign(fakeRuntime(), { hold: new Promise(() => {}) });
  const { client } = await replicaWith({ runtime });
  await client.submit(hello("a", { repoUrl }));
  await expect.poll(() => runtime.turns).toHaveLength(1);
  await client.cancel("a");
  const commit = sh("git rev-parse HEAD").trim();
  expect(await client.wait("a")).toMatchObject({ status: "aborted", repoUrl, commit });
});

test("the queue tells leaves that run from those that wait", async () => {
  const runtime = Object.assign(fakeRuntime(), { hold: new Promise(() => {}) });
  const { client } = await replicaWith({ runtime });
  for (const id of ["a", "b", "c"]) await client.submit(hello(id));
  await expect.poll(() => client.queue()).toEqual([{ pool: "default", running: 2, queued: 1 }]);
  expect(await client.list({ status: "queued" })).toMatchObject([{ sessionId: "c" }]);
});

test("the webhook is tried again, by any replica, and no leaf waits for it", async () => {
  const requests = [];
  const { promise: answering, resolve: answer } = Promise.withResolvers();
  const server = createServer(async (request, response) => {
    const number = requests.push({ headers: request.headers, body: await text(request) });
    await answering;
    response.writeHead(number === 1 ? 307 : 204, { location: "/elsewhere" }).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${server.address().port}/hook`;
  const env = {
    PROMOTE_WEBHOOK: JSON.stringify({ url }),
    PROMOTE_WEBHOOK_SECRET: `whsec_${SECRET}\n`,
  };
  const webhook = readWebhookSettings(env);
  const first = await startReplica({ store, sandboxes, runtime: fakeRuntime(), webhook });

  const result = await run(first.clientOf("ann"), hello("a"));
  await expect.poll(() => requests.length).toBe(1);
  await first.stop();
  answer();
  await replicaWith({ webhook });
  await expect.poll(() => store.redis.exists("test:leaf:v1:outbox")).toBe(0);

  expect(requests).toHaveLength(2);
  const { headers, body } = requests[1];
  const id = requests[0].headers["webhook-id"];
  expect(headers).toMatchObject(signatureHeaders(SECRET, id, headers["webhook-timestamp"], body));
  const { text: _, findings: __, ...summary } = result;
  expect(JSON.parse(body)).toEqual({
    type: "leaf.ended",
    timestamp: result.endedAt,
    data: summary,
  });
});

test("without a webhook nothing piles up, and with one the outbox has a limit", async () => {
  await run((await replicaWith()).client, hello("a"));
  expect(await store.redis.exists("test:leaf:v1:outbox")).toBe(0);
  await store.redis.hset("test:leaf:v1:usage", "limit", 1000);
  const outbox = new Outbox(store);
  for (let at = 0; at < 103; at++) await outbox.add(`${at}`);
  const { messages, refused } = await outbox.take(200, 60);
  expect([messages.length, refused]).toEqual([100, 3]);
  expect(await outbox.take(200, 60)).toEqual({ messages: [], refused: 0 });
});

test("the signature is that of the test vector that Standard Webhooks publishes", () => {
  const [secret, id] = ["MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek"];
  const headers = signatureHeaders(secret, id, 1614265330, '{"test": 2432232314}');
  expect(headers["webhook-signature"]).toBe("v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
});

test.each([undefined, "", "whsec_c2hvcnQ=", "a pass phrase, which is long but is not base64"])(
  "the webhook's secret %j is refused, with the remedy",
  (secret) => {
    const env = {
      PROMOTE_WEBHOOK: '{"url":"https://example.com"}',
      PROMOTE_WEBHOOK_SECRET: secret,
    };
    expect(() => readWebhookSettings(env)).toThrow("openssl rand");
  },
);

test.each([
  [["team"], "has no value"],
  [["a=1", "a=2"], "two values"],
  [["my team=x"], "a label's name"],
  [["__proto__=x"], "a label's name"],
  [["a="], "1 to 200"],
  [["a=x\ny"], "one line"],
  [Array.from({ length: 17 }, (_, at) => `n${at}=x`), "16 at most"],
])("--label %j is refused", (labels, cause) => {
  expect(() => parseLabels(labels)).toThrow(cause);
});

test("a label's value is any text, and a day is a date or a time ago", () => {
  expect(parseLabels(["q=a=b, $(c) é", "q=a=b, $(c) é"])).toEqual({ q: "a=b, $(c) é" });
  const now = Date.parse("2027-03-01T05:00:00Z");
  const days = ["30d", "6h", "1W", "2027-01-31"].map((when) => parseDay("--since", when, now));
  expect(days).toEqual(["2027-01-30", "2027-02-28", "2027-02-22", "2027-01-31"]);
  for (const bad of ["30", "1m", "2027-02-30", "-1d", ""])
    expect(() => parseDay("--since", bad)).toThrow("neither a date");
});
