import { once } from "node:events";
import { text } from "node:stream/consumers";
import { beforeAll, beforeEach, expect, test } from "vitest";
import { MODEL_KEY, useHarness } from "../support/harness.ts";
import { makeCertificate, startProxy } from "../support/private-endpoint.ts";
import { CALL, CALL_USD, expectStoppedAt, PRICE, spendthrift } from "../support/spending.ts";
import { flow, withWorkflows } from "../support/workflows.ts";

const tls = { key: "", cert: "" };
const proxied = new Set<string>();
const release = useHarness(
  "spending",
  async (host) => {
    Object.assign(tls, await makeCertificate(host.name));
    return {
      harness: { drainSeconds: 300, env: [{ name: "TEAM_KEY", value: "made-up-team-key" }] },
      spending: { dayUsd: 100 },
      model: {
        ca: tls.cert,
        proxy: await startProxy(host, release, proxied),
        headers: { "x-team-key": "$TEAM_KEY" },
        prices: { small: PRICE, medium: PRICE, large: PRICE },
      },
    };
  },
  { tls },
);
let p: ReturnType<typeof withWorkflows>;
const digests = { pi: "", claude: "" };

beforeAll(async () => {
  p = withWorkflows(release.laptop({ "CLAUDE.md": "Be brief.\n" }));
  for (const runtime of ["pi", "claude"]) {
    const pushed = await p.json("push", "--name", runtime, "--runtime", runtime);
    digests[runtime] = pushed.digest;
  }
});
beforeEach(() => {
  release.model.requests.length = 0;
  release.model.billed.length = 0;
  proxied.clear();
});

/** Answers as `script` does, but only once `child` is stopped, which is at the first call. */
function stopAtFirstCall(child, script) {
  release.model.script = (request) => {
    child.kill("SIGSTOP");
    return script(request);
  };
}

test.each(["pi", "claude"])(
  "with the CLI stopped, a leaf on %s keeps to its limit",
  async (runtime) => {
    const leaf = ["--bundle", runtime, "--session-id", runtime, "--label", `on=${runtime}`];
    const child = p.start("run", ...leaf, "--prompt", "Go.", "--max-cost", "0.02");
    const ended = Promise.all([text(child.stderr), once(child, "close")]);
    stopAtFirstCall(child, spendthrift);
    await expect.poll(() => release.model.requests.length).toBeGreaterThan(0);
    const result = await release.client.wait(runtime);
    expectStoppedAt(0.02, result, release.model);
    const { rows } = await p.json("usage", "--by", "label=on");
    const costUsd = expect.closeTo(result.usage.costUsd, 6);
    expect(rows.find(({ name }) => name.endsWith(runtime))).toMatchObject({
      ...result.usage,
      costUsd,
    });

    expect([...proxied]).toEqual([release.modelUrl]);
    for (const { headers } of release.model.requests) {
      expect(headers).toMatchObject({ "x-api-key": MODEL_KEY, "x-team-key": "made-up-team-key" });
    }
    child.kill("SIGCONT");
    const [stderr, [code]] = await ended;
    expect([code, stderr]).toEqual([1, expect.stringContaining("the limit is $0.02")]);
  },
);

test("with the CLI stopped, a workflow keeps to its limit", async () => {
  p.write({ "spend.mjs": flow(`await agent("a")`) });
  const onLeaves = ["--harness", "leaf", "--bundle", "pi"];
  const { child, done } = p.launch("spend.mjs", ...onLeaves, "--max-cost", "0.005");
  stopAtFirstCall(child, () => ({ tools: [{ name: "ls", input: {} }], usage: CALL }));
  const failed = async () => (await p.json("leaves", "list", "--limit", "1")).leaves[0];
  await expect.poll(failed).toMatchObject({ reason: "cost_limit", cause: "run" });
  child.kill("SIGCONT");
  const run = await done;
  expect(run).toMatchObject({ code: 1, error: { code: "cost_limit" } });
  expect(release.model.billed).toHaveLength(5);
  expect(run.costUsd).toBeCloseTo(5 * CALL_USD, 6);
});

test("a replica that drains goes on serving the model calls of its leaves", async () => {
  const log = () => release.kubectl("logs", "promote-harness-0");
  const draining = Promise.withResolvers();
  release.model.script = async ({ turn }) => {
    await draining.promise;
    return turn < 2 ? { tools: [{ name: "Bash", input: { command: "true" } }] } : "Done.";
  };
  const result = release.leaf({ configRef: digests.claude, prompt: "Go." });
  await expect.poll(() => release.model.requests.length).toBe(1);
  await release.kubectl("delete", "pod", "promote-harness-0", "--wait=false");
  await expect.poll(log).toContain("Shutting down.");
  draining.resolve();
  expect(await result).toMatchObject({ text: "Done.", usage: { turns: 3 } });
});
