import { expect, test } from "vitest";
import { ClaudeRuntime } from "../../harness-lib/runtimes/claude/runtime.ts";
import {
  asEventStream,
  BEDROCK,
  BEDROCK_SONNET,
  EVENT_STREAM,
  isSigned,
  useMadeUpCredentials,
} from "../support/bedrock.ts";
import { bash, claudeSandboxes, noticesOf, useClaudeLeaves } from "../support/claude-leaf.ts";
import { answerEvents, PROVIDER_KEY, startGateway, startProvider } from "../support/gateway.ts";
import { serveRepository } from "../support/repository.ts";
import { expectStoppedAt, PRICE, spendthrift } from "../support/spending.ts";

const local = useClaudeLeaves();
const through = async (url: string, settings = {}) =>
  new ClaudeRuntime(await startGateway(url, settings));

test("Claude Code stops with its subagents at the leaf's limit, and the partial patch is kept", async () => {
  const { repoUrl } = await serveRepository({ "a.txt": "a\n" });
  const aliases = { sonnet: "medium", opus: "medium", haiku: "medium" };
  const runtime = await through(local.model.url, { aliases, prices: { medium: PRICE } });
  local.model.script = spendthrift;
  local.model.billed.length = 0;
  const result = await local.run({ prompt: "Go.", repoUrl, maxCostUsd: 0.02 }, { runtime });
  expectStoppedAt(0.02, result, local.model);
  expect(result.partialPatch).toContain("+half");
});

test("with the real models' names it searches the web, and sees neither key nor secret", async () => {
  const aliases = {};
  const runtime = await through(local.model.url, { aliases });
  const calls = [
    { name: "Bash", input: { command: "env; cat /proc/$PPID/environ | tr '\\0' '\\n'" } },
    { name: "WebSearch", input: { query: "kubernetes" } },
  ];
  local.model.script = ({ tools, turn }) =>
    tools.includes("Bash") && calls[turn] ? { tools: [calls[turn]] } : "Done.";
  const on = claudeSandboxes({ TICKETS: "pool-secret-1", PROMOTE_SECRET_TICKETS: "pool-secret-1" });
  const result = await local.run({ prompt: "Go.", model: "opus" }, { runtime, on });
  expect(result).toMatchObject({ status: "responded", usage: { turns: 4 } });
  const sent = JSON.stringify(local.model.requests.map(({ body }) => body));
  expect(sent).toContain("TICKETS=[masked]");
  expect(sent).toContain('"type":"web_search_');
  for (const secret of ["pool-secret-1", PROVIDER_KEY]) expect(sent).not.toContain(secret);
});

test("a busy provider is waited for beyond the retries, and a refusal ends the leaf", async () => {
  const gateway = await startGateway(local.model.url);
  const grant = gateway.grant.bind(gateway);
  gateway.grant = (...args) => {
    const granted = grant(...args);
    granted.variables.CLAUDE_CODE_MAX_RETRIES = "1";
    return granted;
  };
  const runtime = new ClaudeRuntime(gateway);
  const busy = [429, 529].map((status) => ({ error: { status, message: "Busy." } }));
  local.model.script = () => busy.shift() ?? "Done.";
  expect(await local.run({ prompt: "Go." }, { runtime })).toMatchObject({ text: "Done." });
  local.model.script = () => ({ error: { status: 403, message: `Bad key ${PROVIDER_KEY}.` } });
  expect(await local.run({ prompt: "Go." }, { runtime })).toMatchObject({
    reason: "model_error",
    message: expect.stringContaining("Bad key [masked]."),
  });
});

test("on Bedrock its calls are signed, streamed and metered", async () => {
  useMadeUpCredentials();
  const events = answerEvents("From Bedrock.", { input_tokens: 100 }, { output_tokens: 10 });
  const provider = await startProvider((response) =>
    response.writeHead(200, EVENT_STREAM).end(asEventStream(events)),
  );
  const result = await local.run(
    { prompt: "Go." },
    { runtime: await through(provider.url, BEDROCK) },
  );
  expect(result).toMatchObject({
    text: "From Bedrock.",
    usage: { turns: 1, costUsd: expect.closeTo(0.00045, 9) },
  });
  expect(provider.requests.map(isSigned)).toEqual([true]);
  expect(provider.requests[0]).toMatchObject({
    url: `/model/${BEDROCK_SONNET}/invoke-with-response-stream`,
    body: { anthropic_version: "bedrock-2023-05-31" },
  });
});

test("a model is asked as the one that sameAs names, under its own id", async () => {
  const aliases = { sonnet: "team-a", haiku: "team-b" };
  const sameAs = { "team-a": "claude-haiku-4-5", "team-b": "claude-sonnet-5-6" };
  const runtime = await local.runtimeWith({ aliases, sameAs });
  const bundle = await local.pushBuilt({
    "~/.claude/commands/go.md": "---\nmodel: haiku\n---\nGo.",
  });
  await local.run({ prompt: "Go." }, { runtime });
  await local.run({ entry: "go" }, { runtime, bundle });
  expect(local.model.requests.map(({ body }) => body)).toMatchObject([
    { model: "team-a", thinking: { type: "enabled" } },
    { model: "team-b", thinking: { type: "adaptive" }, max_tokens: 128_000 },
  ]);
});

test("an unknown model is held to the chart's limits, and its conversation is compacted", async () => {
  const limits = { contextWindow: 64_000, maxTokens: 4096 };
  const runtime = await local.runtimeWith({ aliases: { sonnet: "in-house" }, ...limits });
  const step = (input: number) => ({ tools: [bash("true")], usage: { input, output: 10 } });
  local.model.script = () => [step(100), step(60_000)][local.model.requests.length - 1] ?? "Done.";
  const result = await local.run({ prompt: "Go." }, { runtime });
  expect(local.model.requests[0].body.max_tokens).toBe(4096);
  expect(noticesOf(result)).toContain("The conversation was compacted.");
});
