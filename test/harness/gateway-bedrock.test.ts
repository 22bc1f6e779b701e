import { beforeEach, expect, test } from "vitest";
import {
  AWS,
  asEventStream,
  BEDROCK,
  BEDROCK_SONNET,
  EVENT_STREAM,
  frame,
  isSigned,
  useMadeUpCredentials,
} from "../support/bedrock.ts";
import { answerEvents, openLeaf, startGateway, startProvider } from "../support/gateway.ts";

const WHOLE = asEventStream(answerEvents("Hi.", { input_tokens: 100 }, { output_tokens: 10 }));
const ARN = "arn:aws:bedrock:us-west-2:111122223333:application-inference-profile/a1b2c3";

beforeEach(useMadeUpCredentials);

async function setUp(settings = {}, options = {}) {
  const provider = await startProvider((response) =>
    response.writeHead(200, EVENT_STREAM).end(WHOLE),
  );
  const gateway = await startGateway(provider.url, { ...BEDROCK, ...settings });
  const leaf = await openLeaf(gateway, options);
  const invoke = async (
    model = BEDROCK_SONNET,
    action = "invoke-with-response-stream",
    body = {},
  ) => {
    const headers = { "x-api-key": "", authorization: `Bearer ${leaf.grant.token}` };
    const path = `/model/${encodeURIComponent(model)}/${action}`;
    const answer = await leaf.call({ model: undefined, ...body }, { path, headers });
    return { status: answer.status, bytes: Buffer.from(await answer.arrayBuffer()) };
  };
  return { provider, leaf, invoke, models: gateway.models };
}

test("a call is signed for its model's region, streamed and metered", async () => {
  const aliases = { sonnet: BEDROCK_SONNET, opus: ARN };
  const { provider, leaf, invoke } = await setUp({ aliases, sameAs: { [ARN]: BEDROCK_SONNET } });
  for (const model of [BEDROCK_SONNET, ARN]) {
    expect(await invoke(model)).toEqual({ status: 200, bytes: WHOLE });
  }
  expect(provider.requests.map(isSigned)).toEqual([true, true]);
  const [byId, byArn] = provider.requests;
  expect(byId.headers.authorization).toContain("/eu-west-1/bedrock/aws4_request");
  expect(byArn.headers.authorization).toContain("/us-west-2/bedrock/aws4_request");
  expect(byArn.url).toBe(`/model/${encodeURIComponent(ARN)}/invoke-with-response-stream`);
  expect(JSON.stringify(leaf.grant.variables)).not.toMatch(/made-?up/i);
  expect((await leaf.end()).usage).toMatchObject({ inputTokens: 200, outputTokens: 20, turns: 2 });
});

test("a key that is left in promote-model is not sent to Bedrock", async () => {
  const { provider, invoke, models } = await setUp();
  models.useKey("made-up-anthropic-key");
  await invoke();
  expect(JSON.stringify(provider.requests[0].headers)).not.toContain("made-up-anthropic-key");
  expect(provider.requests.map(isSigned)).toEqual([true]);
});

test("a Bedrock API key takes the place of the signature", async () => {
  const { provider, invoke } = await setUp({ apiKey: "made-up-bedrock-key" });
  await invoke();
  expect(provider.requests[0].headers.authorization).toBe("Bearer made-up-bedrock-key");
});

test("other models and actions are refused", async () => {
  const { provider, invoke } = await setUp();
  expect((await invoke("us.anthropic.claude-opus-5-5")).status).toBe(403);
  expect((await invoke(BEDROCK_SONNET, "converse")).status).toBe(404);
  expect(provider.requests).toEqual([]);
});

test("a request to count tokens is masked inside its wrapping", async () => {
  const { provider, invoke } = await setUp({}, { env: { PROMOTE_SECRET_A: "pool-secret-1" } });
  provider.respond = (response) => response.end('{"inputTokens":7}');
  const wrapped = (content: string) => ({
    invokeModel: { body: btoa(JSON.stringify({ messages: [{ role: "user", content }] })) },
  });
  await invoke(BEDROCK_SONNET, "count-tokens", { input: wrapped("It is pool-secret-1.") });
  expect(provider.requests[0].body.input).toEqual(wrapped("It is [masked]."));
});

test("errors come without the session token, also in the middle of an answer", async () => {
  const { provider, leaf, invoke } = await setUp();
  const quoting = (token: string) => ({ message: `x-amz-security-token:${token}` });
  const exception = (token: string) =>
    frame(
      { ":message-type": "exception", ":exception-type": "throttlingException" },
      quoting(token),
    );
  provider.respond = (response) =>
    response.writeHead(403).end(JSON.stringify(quoting(AWS.AWS_SESSION_TOKEN)));
  expect(JSON.parse((await invoke()).bytes)).toEqual(quoting("[masked]"));
  provider.respond = (response) =>
    response.writeHead(200, EVENT_STREAM).end(exception(AWS.AWS_SESSION_TOKEN));
  expect((await invoke()).bytes).toEqual(Buffer.from(exception("[masked]")));
  expect(leaf.grant.failure.message).toContain("[masked]");
});
