import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { RetryPolicy } from "../../harness-lib/runtimes/pi/retry.ts";
import { useLocalLeaves } from "../support/local-leaf.ts";
import { bash, call } from "../support/scripts.ts";

const local = useLocalLeaves();

/** Runs a leaf whose model gives these replies, one for each request. */
function runWith(...replies) {
  local.model.script = () => replies[local.model.requests.length - 1];
  return local.run({ prompt: "Go." });
}

describe("a leaf goes on", () => {
  test.each([
    [429, "Quota exceeded"],
    [429, "too many tokens, see your billing page"],
    [502, "Bad gateway"],
  ])("after a %i that says %j", async (status, message) => {
    const result = await runWith({ error: { status, message } }, "Done.");
    expect(result).toMatchObject({ text: "Done.", usage: { turns: 1 } });
    expect(result.events[0].message).toContain(message);
  });

  test("after the output limit, and its answer is whole", async () => {
    const cut = (text: string) => ({ text, stopReason: "max_tokens" });
    const result = await runWith(
      cut("Dropped"),
      { tools: [bash("true")] },
      cut("One, tw"),
      cut("o, "),
      "three.",
    );
    expect(result.text).toBe("One, two, three.");
    expect(JSON.stringify(local.model.requests.at(-1).body)).toContain("One, tw");
  });

  test("after a tool call that was cut off, without running it", async () => {
    const write = call("write", { path: "half", content: "Hal" });
    await runWith({ tools: [write], stopReason: "max_tokens" }, { tools: [bash("ls")] }, "Done.");
    const [refused, listed] = local.model.requests.at(-1).results;
    expect([refused.isError, listed.text]).toEqual([true, "(no output)"]);
  });

  test("after one empty answer", async () => {
    expect((await runWith({ text: " " }, "Done.")).text).toBe("Done.");
  });

  test("after its conversation has outgrown the model, also if the summary is refused once", async () => {
    const long = { tools: [bash("seq 10000")] };
    const result = await runWith(
      ...[long, long, long],
      { error: { status: 400, message: "prompt is too long: 300000 tokens > 200000 maximum" } },
      { error: { status: 429, message: "Quota exceeded" } },
      "The summary.",
      "Done.",
    );
    expect(result.text).toBe("Done.");
    expect(local.model.requests.at(-1).prompt).toContain("The summary.");
  });
});

describe("waits", () => {
  /** In seconds, until the policy gives up or has waited 50 times. */
  function waitsFor(failure: object, everReached = false) {
    const policy = new RetryPolicy();
    const next = () => policy.next({ message: "", soundsPassing: false, ...failure }, everReached);
    return Array.from({ length: 50 }, next).flatMap((ms) => (ms === undefined ? [] : ms / 1000));
  }
  const sum = (waits: number[]) => waits.reduce((total, each) => total + each, 0);

  test("outlast a gateway that is down for two minutes", () => {
    expect(waitsFor({ status: 502 })).toHaveLength(10);
    expect(sum(waitsFor({ status: 502 }))).toBeGreaterThan(120);
    expect(sum(waitsFor({ soundsPassing: true }, true))).toBeGreaterThan(120);
  });

  test("never end for a provider that is busy, and obey its Retry-After", () => {
    for (const status of [429, 503, 529]) expect(waitsFor({ status })).toHaveLength(50);
    expect(waitsFor({ status: 429, headers: { "retry-after": "90" } })[0]).toBe(90);
  });

  test("are short for an endpoint that never answered, and none for a wrong key or path", () => {
    expect(sum(waitsFor({ soundsPassing: true }))).toBeLessThan(5);
    for (const status of [401, 403, 404]) {
      expect(waitsFor({ status, soundsPassing: true }, true)).toEqual([]);
    }
  });
});

test.each([
  ["fable", "claude-fable-5-2"],
  ["Fable[1m]", "claude-fable-5-2"],
  ["best", "large"],
  ["opusplan", "medium"],
  ["default", "medium"],
  ["Haiku", "unpriced"],
])("the model %s is %s", async (model, id) => {
  await local.run({ prompt: "Hi.", model });
  expect(local.model.requests[0].model).toBe(id);
});

describe("a Bedrock inference profile", () => {
  const ACCOUNT = "arn:aws:bedrock:us-east-1:111122223333";
  const SONNET = "us.anthropic.claude-sonnet-5-5";
  const OPAQUE = `${ACCOUNT}:application-inference-profile/a1b2c3`;

  /** Gives the request that a stand-in for Bedrock gets, and refuses. */
  async function requestFor(arn: string, sameAs = {}) {
    let sent = {};
    const server = createServer(async (request, response) => {
      sent = { url: decodeURIComponent(request.url), body: JSON.stringify(await json(request)) };
      response.writeHead(403, { "content-type": "application/json" }).end('{"message":"No."}');
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    vi.stubEnv("AWS_BEDROCK_SKIP_AUTH", "1");
    vi.stubEnv("AWS_BEDROCK_FORCE_HTTP1", "1");
    vi.stubEnv("AWS_EC2_METADATA_DISABLED", "true");
    vi.stubEnv("AWS_ACCESS_KEY_ID", "made-up");
    vi.stubEnv("AWS_SECRET_ACCESS_KEY", "made-up");
    onTestFinished(() => {
      vi.unstubAllEnvs();
      server.close().closeAllConnections();
    });
    const models = await local.modelsWith({
      provider: "amazon-bedrock",
      baseUrl: `http://127.0.0.1:${server.address().port}`,
      apiKey: undefined,
      aliases: { sonnet: arn },
      sameAs,
    });
    const { events } = await local.run({ prompt: "Hi." }, { models });
    return { ...sent, events };
  }

  test.each([
    [`${ACCOUNT}:inference-profile/${SONNET}`, {}],
    [OPAQUE, { [OPAQUE]: SONNET }],
  ])("%s gets prompt caching and thinking", async (arn, sameAs) => {
    const { url, body, events } = await requestFor(arn, sameAs);
    expect(url).toContain(arn);
    expect(body).toContain('"cachePoint"');
    expect(body).toContain('"thinking":{"type":"adaptive"');
    expect(events).toEqual([]);
  });

  test("that does not name its model says what it goes without", async () => {
    const { events } = await requestFor(OPAQUE);
    expect(events[0].message).toMatch(/without thinking.*prompt caching.*model\.sameAs/);
    await expect(requestFor(OPAQUE, { [OPAQUE]: "sonet" })).rejects.toThrow('names "sonet"');
  });
});
