import { once } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import * as fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { refuseUnrunnable } from "../../cli/cluster/checks.ts";
import { PromoteError } from "../../core/error.ts";
import { anthropic } from "../../harness-lib/gateway/anthropic.ts";
import {
  answerEvents,
  asServerSent,
  openLeaf,
  PROVIDER_KEY,
  startGateway,
  startProvider,
} from "../support/gateway.ts";

const STREAM = { "content-type": "text/event-stream; charset=utf-8" };
const JSON_TYPE = { "content-type": "application/json" };
/** It costs $0.00045 on `medium`. */
const WHOLE = asServerSent(answerEvents("Hé.", { input_tokens: 100 }, { output_tokens: 10 }));
const UNFINISHED = asServerSent(answerEvents("x".repeat(400), { input_tokens: 100 }));
const answerWhole = (response) => response.writeHead(200, STREAM).end(WHOLE);

async function setUp(respond = answerWhole, { settings = {}, ...options } = {}) {
  const provider = await startProvider(respond);
  const gateway = await startGateway(provider.url, settings);
  return { provider, gateway, leaf: await openLeaf(gateway, options) };
}

describe("what reaches the provider", () => {
  test("the request as it is, with the installation's key and headers and none of the leaf's", async () => {
    vi.stubEnv("TEAM_KEY", "made-up-team-key");
    const provider = await startProvider(answerWhole);
    const gateway = await startGateway(`${provider.url}/anthropic/`, {
      headers: { "X-Team-Key": "$TEAM_KEY" },
    });
    const leaf = await openLeaf(gateway);
    const headers = {
      "anthropic-beta": "a-2026,b-2027",
      authorization: "Bearer of-the-leaf",
      "x-team-key": "of-the-leaf",
      cookie: "a=b",
    };
    const answer = await leaf.call({ stream: true, later_field: { b: 1, a: 2 } }, { headers });
    expect(await answer.text()).toBe(WHOLE);
    const [request] = provider.requests;
    expect(request.url).toBe("/anthropic/v1/messages?beta=true");
    expect(request.raw.toString()).toBe(
      '{"model":"medium","messages":[{"role":"user","content":"Hi."}],"stream":true,"later_field":{"b":1,"a":2}}',
    );
    expect(request.headers).toMatchObject({
      "x-api-key": PROVIDER_KEY,
      "x-team-key": "made-up-team-key",
      "anthropic-beta": "a-2026,b-2027",
    });
    expect(JSON.stringify(request.headers)).not.toMatch(/of-the-leaf|cookie|promote-leaf/);
    expect(JSON.stringify(leaf.grant.variables)).not.toMatch(/made-up/);
    vi.unstubAllEnvs();
  });

  test("the pool's secrets are masked, however JSON spells them, and images stay whole", async () => {
    const secret = 'pa"ss\\wörd/12345';
    const env = { PROMOTE_SECRET_A: secret, PROMOTE_SECRET_B: "tool_result" };
    const { provider, leaf } = await setUp(answerWhole, { env });
    const image = { type: "base64", data: Buffer.from(secret).toString("base64") };
    const result = (text: string, quoted: string) => ({
      type: "tool_result",
      content: [
        { type: "text", text: `${text} ${quoted}` },
        { type: "image", source: image },
      ],
    });
    const body = (text: string, quoted: string) => ({
      model: "medium",
      system: [{ type: "text", text }],
      tools: [{ name: "a", description: text }],
      messages: [{ role: "user", content: [result(text, quoted)] }],
    });
    const sent = JSON.stringify(body(secret, JSON.stringify(secret))).replaceAll("ö", "\\u00f6");
    for (const path of ["/v1/messages", "/v1/messages/count_tokens"]) {
      await (await leaf.call({}, { path, body: sent })).text();
      expect(provider.requests.pop().body).toEqual(body("[masked]", '"[masked]"'));
    }
  });

  test("only the leaf's own models, by any of their names", async () => {
    const models = ["claude-opus-4-5", "no-such-model"];
    const { provider, leaf } = await setUp(answerWhole, { models });
    for (const model of ["opus", "claude-opus-4-5", "sonnet[1m]"]) {
      await (await leaf.call({ model })).text();
    }
    for (const model of ["claude-opus-4-6", "no-such-model"]) {
      const answer = await leaf.call({ model });
      expect([answer.status, answer.headers.get("x-should-retry")]).toEqual([403, "false"]);
      expect(leaf.grant.failure).toMatchObject({ code: "model_not_configured" });
      expect(leaf.grant.failure.message).toContain(model);
    }
    const called = provider.requests.map(({ body }) => body.model);
    expect(called).toEqual(["large", "claude-opus-4-5", "medium"]);
    expect(leaf.grant.variables).toMatchObject({
      ANTHROPIC_DEFAULT_SONNET_MODEL: "medium",
      ANTHROPIC_DEFAULT_HAIKU_MODEL: "unpriced",
    });
  });

  test("nothing but model calls that the meter can account for", async () => {
    const { provider, leaf } = await setUp();
    const refused = [
      [404, {}, { path: "/v1/messages/batches" }],
      [404, {}, { path: "/v1/files" }],
      [404, {}, { method: "GET", body: undefined }],
      [401, {}, { headers: { "x-api-key": "wrong" } }],
      [401, {}, { headers: { "x-api-key": PROVIDER_KEY } }],
      [400, {}, { body: "{" }],
      [400, {}, { body: "null" }],
      [400, { model: undefined }],
      [413, { system: "x".repeat(32 * 1024 * 1024) }],
      [403, { tools: [{ type: "web_fetch_20250910" }] }],
      [403, { tools: [{ type: "advisor_20260301", model: "claude-opus-4-5" }] }],
      [403, { mcp_servers: [{ type: "url", name: "tickets" }] }],
      [
        403,
        {
          messages: [
            {
              role: "user",
              content: [
                { type: "tool_result", content: [{ type: "image", source: { type: "url" } }] },
              ],
            },
          ],
        },
      ],
      [403, { fallbacks: "default" }],
      [403, { speed: "fast" }],
    ];
    for (const [status, body, init] of refused) {
      const answer = await leaf.call(body, init);
      expect([answer.status, (await answer.json()).type], JSON.stringify(init)).toEqual([
        status,
        "error",
      ]);
    }
    expect(provider.requests).toEqual([]);
  });

  test("at most 32 calls of a leaf at once, and none that waited once it has ended", async () => {
    const { provider, leaf } = await setUp(() => {});
    const calls = Array.from({ length: 40 }, () => leaf.call().catch(() => {}));
    await expect.poll(() => provider.requests.length).toBe(32);
    await leaf.end();
    await Promise.all(calls);
    await expect.poll(() => provider.requests.every(({ isClosed }) => isClosed)).toBe(true);
    expect(provider.requests).toHaveLength(32);
  });

  test.each([
    [{ provider: "google-vertex" }, '"google-vertex"'],
    [{ provider: "house", api: "openai-completions" }, '"house", with the API openai-completions'],
  ])("a provider that cannot be served is refused by name: %j", async (settings, named) => {
    const gateway = await startGateway("http://127.0.0.1:9", settings);
    expect(() => gateway.resolve()).toThrow(named);
    const modelProvider = { name: settings.provider, api: settings.api ?? "" };
    const installation = { modelProvider, features: [], formatVersions: [2] };
    const push = (contents) => refuseUnrunnable(installation, { formatVersion: 2, ...contents });
    expect(() => push({ claude: {} })).toThrow(named);
    expect(() => push({})).not.toThrow();
  });
});

describe("a token", () => {
  test("is refused once its leaf has ended, while another leaf's goes on", async () => {
    const { provider, gateway, leaf } = await setUp();
    const other = await openLeaf(gateway);
    const asBearer = { "x-api-key": "", authorization: `Bearer ${leaf.grant.token}` };
    expect(await (await leaf.call({}, { headers: asBearer })).text()).toBe(WHOLE);
    expect((await leaf.end()).usage.turns).toBe(1);
    expect((await leaf.call()).status).toBe(401);
    expect(await (await other.call()).text()).toBe(WHOLE);
    expect((await other.end()).usage.turns).toBe(1);
    expect(provider.requests).toHaveLength(2);
  });

  test("is cut off with its leaf, which pays for the part of the answer that came", async () => {
    const cancel = new AbortController();
    const { provider, leaf } = await setUp(
      (response) => response.writeHead(200, STREAM).write(UNFINISHED),
      { signal: cancel.signal },
    );
    const reader = (await leaf.call()).body.pipeThrough(new TextDecoderStream()).getReader();
    // The answer is streamed: this arrives although the provider never ends it.
    for (let seen = ""; seen !== UNFINISHED; ) seen += (await reader.read()).value;
    cancel.abort(new PromoteError("cancelled", "Cancelled."));
    expect((await leaf.outcome).usage).toMatchObject({
      inputTokens: 100,
      outputTokens: 100,
      turns: 0,
    });
    await expect(reader.read()).rejects.toThrow();
    await expect.poll(() => provider.requests[0].isClosed).toBe(true);
  });
});

describe("metering", () => {
  const opening = {
    input_tokens: 1000,
    output_tokens: 1,
    cache_read_input_tokens: 10_000,
    cache_creation_input_tokens: 3000,
    cache_creation: { ephemeral_1h_input_tokens: 1000 },
  };
  const final = {
    input_tokens: 2000,
    output_tokens: 500,
    cache_read_input_tokens: null,
    server_tool_use: { web_search_requests: 2 },
    iterations: [
      { type: "compaction", input_tokens: 4000, output_tokens: 100 },
      { type: "message", input_tokens: 2000, output_tokens: 500 },
    ],
  };
  const plain = { type: "message", usage: { ...opening, ...final, cache_read_input_tokens: 1e4 } };

  test.each([
    ["streamed", STREAM, asServerSent(answerEvents("Hi.", opening, final))],
    ["plain", JSON_TYPE, JSON.stringify(plain)],
  ])("a %s answer, with its cache, searches and compaction", async (_, type, answer) => {
    const { leaf } = await setUp((response) => response.writeHead(200, type).end(answer));
    expect(await (await leaf.call()).text()).toBe(answer);
    const tokensUsd = (6000 * 3 + 600 * 15 + 10_000 * 0.3 + 2000 * 3.75 + 1000 * 6) / 1e6;
    expect((await leaf.end()).usage).toEqual({
      inputTokens: 6000,
      outputTokens: 600,
      cacheReadTokens: 10_000,
      cacheWriteTokens: 3000,
      costUsd: expect.closeTo(tokensUsd + 0.02, 9),
      turns: 1,
    });
  });

  test("an answer without usage is estimated, and counting tokens is free", async () => {
    const answer = asServerSent(answerEvents("x".repeat(400), undefined, {}));
    const { provider, leaf } = await setUp((response) =>
      response.writeHead(200, STREAM).end(answer),
    );
    await (await leaf.call()).text();
    provider.respond = (response) => response.writeHead(200, JSON_TYPE).end('{"input_tokens":7}');
    const counted = await leaf.call({}, { path: "/v1/messages/count_tokens?beta=true" });
    expect(await counted.json()).toEqual({ input_tokens: 7 });
    expect((await leaf.end()).usage).toMatchObject({
      inputTokens: 16,
      outputTokens: 100,
      turns: 1,
    });
  });

  test("a caller that hangs up before the answer still pays for its request", async () => {
    const [asked, progress] = [Promise.withResolvers(), []];
    const { provider, leaf } = await setUp((response) => asked.resolve(response), {
      onProgress: ({ usage }) => progress.push(usage),
    });
    const hangUp = new AbortController();
    const call = leaf.call({}, { signal: hangUp.signal }).catch(() => {});
    const response = await asked.promise;
    hangUp.abort();
    await call;
    // A whole exchange later, the gateway has seen the first caller go.
    await leaf.call({}, { path: "/none" });
    response.writeHead(200, STREAM).write(UNFINISHED);
    await expect.poll(() => provider.requests[0].isClosed).toBe(true);
    expect(progress).toMatchObject([{ inputTokens: 100, turns: 0 }]);
  });

  test("at its limit the leaf stops, once the calls in flight have said what they cost", async () => {
    const slow = Promise.withResolvers();
    const { provider, leaf } = await setUp((response) => slow.resolve(response), {
      fields: { maxCostUsd: 0.0009 },
    });
    const inFlight = leaf.call().then((answer) => answer.text());
    const slowResponse = await slow.promise;
    provider.respond = answerWhole;
    for (const _ of [1, 2]) await (await leaf.call()).text();
    const over = leaf.call();
    await leaf.call({}, { path: "/none" });
    answerWhole(slowResponse);
    expect(await inFlight).toBe(WHOLE);
    const refused = await over;
    expect([refused.status, refused.headers.get("x-should-retry")]).toEqual([429, "false"]);
    expect(await leaf.outcome).toMatchObject({
      reason: "cost_limit",
      usage: { turns: 3, costUsd: expect.closeTo(0.00135, 9) },
    });
    expect(provider.requests).toHaveLength(3);
  });
});

describe("the provider's failures", () => {
  const complaint = { type: "error", error: { message: `Bad key ${PROVIDER_KEY}.` } };

  test.each([
    [429, JSON_TYPE, JSON.stringify(complaint)],
    [200, STREAM, UNFINISHED + asServerSent([complaint])],
    [200, JSON_TYPE, JSON.stringify(complaint)],
  ])("reach the leaf without the key: %i %j", async (status, type, body) => {
    const headers = { ...type, "retry-after": "7", "x-echo": PROVIDER_KEY };
    const { provider, leaf } = await setUp((response) =>
      response.writeHead(status, headers).end(body),
    );
    const answer = await leaf.call();
    expect(await answer.text()).toContain("Bad key [masked].");
    expect(answer.headers.get("x-echo")).toBeNull();
    if (status === 429) expect(answer.headers.get("retry-after")).toBe("7");
    expect(leaf.grant.failure).toMatchObject({ code: "model_error" });
    expect(leaf.grant.failure.message).toContain("Bad key [masked].");
    provider.respond = answerWhole;
    await (await leaf.call()).text();
    expect(leaf.grant.failure).toBeUndefined();
  });

  test("a dropped connection may be retried, and a redirect is not followed", async () => {
    const { provider, leaf } = await setUp((response) => response.destroy());
    const dropped = await leaf.call();
    expect([dropped.status, dropped.headers.get("x-should-retry")]).toEqual([502, "true"]);
    provider.respond = (response) => response.writeHead(307, { location: "/elsewhere" }).end();
    expect((await leaf.call()).status).toBe(307);
    expect(provider.requests).toHaveLength(2);
  });

  test("an endless answer waits for its reader, and is cut off at 64 MiB", async () => {
    const chunk = asServerSent([{ type: "ping", padding: "x".repeat(256 * 1024) }]);
    let sent = 0;
    const { leaf } = await setUp(async (response) => {
      response.writeHead(200, STREAM);
      const closed = once(response, "close");
      for (; !response.destroyed; sent += chunk.length) {
        if (!response.write(chunk)) await Promise.race([once(response, "drain"), closed]);
      }
    });
    const answer = await leaf.call();
    // Without backpressure, each turn of the loop would move more.
    for (let [turns, before] = [0, -1]; turns < 200; before = sent, await nextTurn()) {
      turns = sent === before ? turns + 1 : 0;
    }
    expect(sent).toBeLessThan(60 * 1024 * 1024);
    await expect(answer.body.pipeTo(new WritableStream())).rejects.toThrow();
    expect(leaf.grant.failure.message).toContain("over 64 MiB");
  });
});

test("an answer is the same wherever the network cuts it into pieces", async () => {
  const cuts = fc.array(fc.nat(600));
  const property = fc.asyncProperty(fc.string({ unit: "binary" }), cuts, async (text, cuts) => {
    const answer = asServerSent(answerEvents(text, {}, {}));
    const bytes = Buffer.from(answer);
    const starts = [0, ...cuts.sort((a, b) => a - b)];
    const pieces = starts.map((start, at) => bytes.subarray(start, starts[at + 1]));
    const frames = await Array.fromAsync(anthropic().frames(pieces, (error) => error));
    expect(frames.map(({ data }) => data).join("")).toBe(answer);
  });
  await fc.assert(property);
});
