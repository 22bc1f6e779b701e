import { once } from "node:events";
import * as fc from "fast-check";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { NO_USAGE } from "../../core/leaf/result.ts";
import { connectService } from "../../core/store/redis.ts";
import { Accounts } from "../../harness-lib/spending/accounts.ts";
import { Spending } from "../../harness-lib/spending/spending.ts";
import { breakablePath } from "../support/breakable-path.ts";
import { fakeRuntime } from "../support/fake-runtime.ts";
import { useLocalLeaves } from "../support/local-leaf.ts";
import { startReplica } from "../support/replica.ts";
import { serveRepository } from "../support/repository.ts";
import { bash } from "../support/scripts.ts";
import { CALL, expectStoppedAt, PRICE, spendthrift } from "../support/spending.ts";

const local = useLocalLeaves();
const { store, sandboxes } = local;

beforeEach(async () => {
  local.model.billed.length = 0;
  await store.redis.flushall();
});

describe("a leaf on Pi", () => {
  test("stops with its subagents at its limit, and keeps its partial patch", async () => {
    const { repoUrl } = await serveRepository({ "a.txt": "a\n" });
    const models = await local.modelsWith({ prices: { medium: PRICE } });
    local.model.script = spendthrift;
    const result = await local.run({ prompt: "Go.", repoUrl, maxCostUsd: 0.02 }, { models });
    expectStoppedAt(0.02, result, local.model);
    expect(result.partialPatch).toContain("+half");
    expect(result.message).toMatch(/the limit is \$0\.02\. Raise it with --max-cost/);
  });

  test("keeps an answer that has passed the limit, since it is paid for", async () => {
    const result = await local.run({ prompt: "Hello.", maxCostUsd: 0.0001 });
    expect(result).toMatchObject({ status: "responded", text: "Hello." });
  });

  test("has a limit of $25 when nothing sets one", async () => {
    local.model.script = () => ({ tools: [bash("true")], usage: { input: 0, output: 1_000_000 } });
    expect(await local.run({ prompt: "Go." })).toMatchObject({
      reason: "cost_limit",
      usage: { turns: 2, costUsd: 30 },
    });
  });

  test.each([
    ["has no price", { ...CALL, input: 19_815 }],
    ["reports no usage", { input: 0, output: 0 }],
  ])("is bounded by tokens if its model %s", async (_, usage) => {
    local.model.script = () => ({ tools: [bash("true")], usage });
    const maxCostUsd = usage.input ? 0.3 : 0.01;
    const result = await local.run({ prompt: "Go.", model: "haiku", maxCostUsd });
    expect(result).toMatchObject({ reason: "cost_limit", usage: { costUsd: null } });
    expect(result.message).toContain("spending.unpricedTokensPerUsd");
    if (usage.input) expect(result.usage.turns).toBe(3);
  });
});

/** A leaf makes as many calls of $1 as its prompt says. `duringCall` is the provider's time. */
async function replicaWith(limits = {}, { duringCall = async () => {}, own = store } = {}) {
  const plan =
    ({ envelope }) =>
    async (leaf) => {
      await leaf.workspace.run("true");
      for (let call = 1; call <= Number(envelope.prompt); call++) {
        using _inFlight = await leaf.beginCall();
        await duringCall(call);
        leaf.spend({ ...NO_USAGE, costUsd: 1, turns: 1 });
      }
      return "Done.";
    };
  const spending = new Spending(limits, own);
  const runtime = { ...fakeRuntime(), plan };
  const replica = await startReplica({ store: own, runtime, sandboxes, spending });
  let stopped: Promise<void>;
  const stop = () => {
    stopped ??= replica.stop();
    return stopped;
  };
  onTestFinished(stop);
  const submit = (calls: number, fields = {}) => {
    const sessionId = crypto.randomUUID();
    return replica.client.submit({ sessionId, kind: "prompt", prompt: `${calls}`, ...fields });
  };
  const leaf = async (calls: number, fields = {}) =>
    replica.client.wait((await submit(calls, fields)).sessionId);
  return { ...replica, stop, submit, leaf };
}

/** A connection of its own to Redis, which the test can cut. */
async function breakableStore() {
  const path = await breakablePath({ path: store.socket });
  const redis = connectService({ host: "127.0.0.1", port: path.port }).on("error", () => {});
  await once(redis, "ready");
  onTestFinished(() => {
    redis.disconnect();
    path.close();
  });
  return { path, own: { redis, prefix: store.prefix } };
}

describe("the installation's limits", () => {
  test("a ceiling lowers the limit of eval cases, and the remedy names the one that holds", async () => {
    const spending = new Spending({ maxRunUsd: 5 });
    const cases = (maxRunCostUsd: number) => ({ evalCase: "a", run: "check/a", maxRunCostUsd });
    spending.refuseOverCeiling(cases(10));
    await expect(spending.budgetFor(cases(10)).check(5)).rejects.toMatchObject({
      hint: "Raise spending.maxRunUsd in the chart's values.",
    });
    await expect(spending.budgetFor(cases(2)).check(2)).rejects.toMatchObject({
      hint: expect.stringContaining("spec.checks.maxCostUsd"),
    });
  });

  test("an envelope can move a leaf's limit, but not past a ceiling", async () => {
    const { leaf, submit } = await replicaWith({ leafUsd: 2, maxLeafUsd: "4.5", maxRunUsd: 7 });
    const turns = async (fields) => (await leaf(99, fields)).usage.turns;
    expect(await turns({})).toBe(2);
    expect(await turns({ maxCostUsd: 4 })).toBe(4);
    expect(await turns({ run: "a", maxRunCostUsd: 7 })).toBe(5);
    expect(await turns({ run: "a", maxCostUsd: 4 })).toBe(2);
    await expect(submit(1, { maxCostUsd: 5 })).rejects.toMatchObject({
      code: "limit_too_high",
      hint: expect.stringContaining("spending.maxLeafUsd"),
    });
    await expect(submit(1, { run: "b", maxRunCostUsd: 8 })).rejects.toMatchObject({
      code: "limit_too_high",
      hint: expect.stringContaining("spending.maxRunUsd"),
    });
    await expect(submit(1, { maxRunCostUsd: 1 })).rejects.toThrow("needs run");
  });

  test("a run's limit holds across replicas, their restart and a resume", async () => {
    const allSubmitted = Promise.withResolvers();
    const duringCall = () => allSubmitted.promise;
    const replicas = [await replicaWith({}, { duringCall }), await replicaWith({}, { duringCall })];
    const run = { run: "first", maxRunCostUsd: 40 };
    const leaves = await Promise.all([0, 1, 0, 1].map((at) => replicas[at].submit(99, run)));
    allSubmitted.resolve();
    const results = await Promise.all(
      leaves.map((leaf) => replicas[0].client.wait(leaf.sessionId)),
    );
    for (const result of results)
      expect(result).toMatchObject({ reason: "cost_limit", cause: "run" });
    const spent = results.reduce((sum, { usage }) => sum + usage.costUsd, 0);
    expect(spent).toBeGreaterThanOrEqual(40);
    expect(spent).toBeLessThan(40 + results.length);
    await Promise.all(replicas.map(({ stop }) => stop()));

    const { leaf, submit } = await replicaWith();
    const resume = { run: "second", firstRun: "first" };
    await expect(submit(1, { ...resume, maxRunCostUsd: 40 })).rejects.toMatchObject({
      code: "cost_limit",
      hint: expect.stringContaining("--resume-from"),
    });
    expect((await leaf(99, { ...resume, maxRunCostUsd: 50 })).usage.costUsd).toBe(50 - spent);
    expect((await leaf(1, { run: "other", maxRunCostUsd: 1 })).status).toBe("responded");
  });

  test("a spent day stops leaves and refuses new ones until midnight, but no start check", async () => {
    vi.useFakeTimers({ toFake: ["Date"], now: Date.parse("2030-05-01T23:59:00Z") });
    onTestFinished(() => void vi.useRealTimers());
    const spending = new Spending({ dayUsd: 3 }, store);
    spending.budgetFor({}).charge(3);
    await expect(spending.budgetFor({}).check(0)).rejects.toMatchObject({
      code: "daily_limit",
      message: "Today's leaves have spent $3.00, and the limit is $3.00.",
      hint: expect.stringContaining("spending.dayUsd"),
    });
    await spending.budgetFor({ startCheck: true }).check(0);
    vi.setSystemTime(Date.parse("2030-05-02T00:00:00Z"));
    await spending.budgetFor({}).check(0);
  });

  test("the day's limit stops a running leaf, and shows in the metrics", async () => {
    // For a test that runs over midnight.
    const tomorrow = `day:${new Date(Date.now() + 86_400_000).toISOString().slice(0, 10)}`;
    new Accounts(store).add(tomorrow, 3);
    const first = await replicaWith({ dayUsd: 3 });
    expect(await first.leaf(99)).toMatchObject({ reason: "daily_limit", cause: "day" });
    const { url, submit } = await replicaWith({ dayUsd: 3 });
    await expect(submit(1)).rejects.toMatchObject({ code: "daily_limit" });
    const metrics = async () => (await fetch(`${url}/metrics`)).text();
    await expect.poll(metrics).toMatch(/^promote_spent_today_usd 3$/m);
    expect(await metrics()).toMatch(/^promote_daily_limit_usd 3$/m);
  });
});

describe("while Redis is away", () => {
  const spentBy = (run: string) => new Accounts(store).total(`run:${run}`);

  test("a leaf with only a limit of its own goes on, and its spending is counted afterwards", async () => {
    const { path, own } = await breakableStore();
    const duringCall = async (call: number) => {
      if (call === 1) path.cut();
      if (call === 5) path.mend();
    };
    const { submit, client } = await replicaWith({}, { own, duringCall });
    const sessionId = "through-outage";
    await submit(5, { sessionId, run: "a" }).catch(() => {});
    await expect.poll(() => spentBy("a")).toBe(5);
    expect(await client.wait(sessionId)).toMatchObject({ status: "responded" });
  });

  test("a leaf under a shared limit waits, and then sees what others have spent", async () => {
    const { path, own } = await breakableStore();
    const duringCall = async (call: number) => {
      if (call > 1) return;
      path.cut();
      const other = new Accounts(store);
      other.add("run:a", 7);
      await other.close(30_000);
      // The leaf asks for its next call before any timer fires.
      setTimeout(() => path.mend());
    };
    const { submit, client } = await replicaWith({}, { own, duringCall });
    const sessionId = "through-outage";
    await submit(99, { sessionId, run: "a", maxRunCostUsd: 10 }).catch(() => {});
    await expect.poll(() => spentBy("a")).toBe(10);
    expect(await client.wait(sessionId)).toMatchObject({ cause: "run", usage: { turns: 3 } });
  });

  test("every charge counts once, whichever writes or their answers are lost", async () => {
    const fate = fc.constantFrom("arrives", "lost", "answer lost");
    const charges = fc.array(fc.tuple(fc.nat(2), fc.integer({ min: 1, max: 9 }), fate));
    const property = fc.asyncProperty(charges, async (steps) => {
      const account = crypto.randomUUID();
      let next = "arrives";
      const redis = {
        hgetall: (key) => store.redis.hgetall(key),
        async eval(...args) {
          const outcome = next;
          if (outcome !== "lost") await store.redis.eval(...args);
          if (outcome !== "arrives") throw new Error("Connection is closed.");
        },
      };
      const replicas = [0, 1, 2].map(() => new Accounts({ redis, prefix: store.prefix }));
      for (const [at, usd, outcome] of steps) {
        next = outcome;
        replicas[at].add(account, usd);
        await replicas[at].total(account).catch(() => {});
      }
      next = "arrives";
      await Promise.all(replicas.map((each) => each.total(account)));
      const charged = steps.reduce((sum, [, usd]) => sum + usd, 0);
      expect(await new Accounts(store).total(account)).toBe(charged);
      await Promise.all(replicas.map((each) => each.close(0)));
    });
    await fc.assert(property, { numRuns: 40 });
  });
});
