import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { beforeEach, expect, test } from "vitest";
import { NO_USAGE } from "../../core/leaf/result.ts";
import { DAY_MS, dayOf } from "../../core/leaf/usage-report.ts";
import { limitResults, readResultBytes } from "../../core/store/results-budget.ts";
import { Ledger } from "../../harness-lib/server/ledger/ledger.ts";
import { Records } from "../../harness-lib/server/records.ts";
import { ROOT } from "../support/files.ts";
import { useRedis } from "../support/redis.ts";

const store = useRedis();
let records: Records;
let ledger: Ledger;

beforeEach(async () => {
  await store.redis.flushall();
  records = new Records(store, 60);
  ledger = new Ledger(store, 91);
});

const daysAgo = (days: number) => dayOf(Date.now() - days * DAY_MS);
const report = (query = {}) => ledger.report({ by: "user", since: daysAgo(1), ...query });
const rowsOf = async (query, count = "leaves") =>
  Object.fromEntries((await report(query)).rows.map((row) => [row.name, row[count]]));
const usageOf = (turns: number) => ({
  ...NO_USAGE,
  turns,
  inputTokens: 100 * turns,
  costUsd: 0.00045 * turns,
});

async function open(sessionId: string, facts = {}, envelope = {}) {
  const queuedAt = new Date().toISOString();
  const summary = { sessionId, pool: "p", status: "queued", usage: NO_USAGE, queuedAt, ...facts };
  await records.create({ envelope, fingerprint: "f", summary, output: { text: "" } });
  return {
    spend: (usage) => records.change(sessionId, { set: { summary: { ...summary, usage } } }),
    end: (usage = usageOf(1), more = {}) =>
      records.end({ ...summary, status: "responded", usage, ...more }, { text: "" }, null),
  };
}

test("every leaf counts once, while it runs and after it has ended, however its writes repeat", async () => {
  const text = fc.constantFrom("a", "*", "=", "a=b", "a*", '"\\', "é😀", "__proto__");
  const leaf = fc.record({
    submittedBy: fc.option(text, { nil: undefined }),
    labels: fc.dictionary(fc.constantFrom("team", "tea"), text),
    steps: fc.array(fc.nat(3), { maxLength: 4 }),
    ends: fc.nat(2),
  });
  const property = fc.asyncProperty(fc.array(leaf, { maxLength: 8 }), async (leaves) => {
    await store.redis.flushall();
    const turnsOf = ({ steps }) => steps.reduce((a, b) => a + b, 0);
    for (const [id, { steps, ends, ...facts }] of leaves.entries()) {
      const { spend, end } = await open(String(id), facts);
      for (const at of steps.keys())
        await spend(usageOf(turnsOf({ steps: steps.slice(0, at + 1) })));
      for (let times = 0; times < ends; times++) await end(usageOf(turnsOf({ steps })));
    }
    await records.prune();
    const sum = (some) => some.reduce((turns, each) => turns + turnsOf(each), 0);
    const expected = (nameOf) =>
      Object.fromEntries(
        [...Map.groupBy(leaves, nameOf)].map(([name, some]) => [name ?? "(none)", sum(some)]),
      );
    expect(await rowsOf({}, "turns")).toEqual(expected((each) => each.submittedBy));
    expect(await rowsOf({ by: "label", label: "team" }, "turns")).toEqual(
      expected((each) => each.labels.team),
    );
    const { total } = await report();
    expect([total.leaves, total.costUsd]).toEqual([leaves.length, (45 * sum(leaves)) / 1e5]);
    const ended = leaves.filter(({ ends }) => ends > 0);
    expect(await Array.fromAsync(ledger.summaries(0))).toHaveLength(ended.length);
  });
  await fc.assert(property, { numRuns: 25 });
});

test("a cost that is unknown is never passed off as nothing", async () => {
  const leaf = await open("a", { bundles: ["web", "api"] });
  await leaf.spend(usageOf(2));
  // Redis's JSON parser refuses half a surrogate pair.
  await leaf.end({ ...usageOf(3), costUsd: null }, { status: "failed", message: "\ud83d\0" });
  const { rows, gaps } = await report({ by: "bundle" });
  expect(rows).toMatchObject([{ name: "api, web", failed: 1, turns: 3, costUsd: 0.0009 }]);
  expect(gaps).toContainEqual(expect.stringContaining("no price"));
});

test("a report says which of its days the record does not cover", async () => {
  expect((await report()).gaps).toEqual([expect.stringContaining("The record began at")]);
  await store.redis.hset("test:leaf:v1:ledger", "since", "2001-01-01T00:00:00.000Z");
  expect((await report({ since: daysAgo(90) })).gaps).toEqual([]);
  const { gaps, days } = await report({ since: "2001-01-01" });
  expect([gaps, days.length]).toEqual([[expect.stringContaining("no longer kept")], 92]);
});

test("a label that differs for every leaf crowds out no other, and is still in the sum", async () => {
  const leaves = Array.from({ length: 620 }, (_, id) => ({
    ticket: `${id}`,
    team: `t${id > 610}`,
  }));
  // One day's worth, even if midnight falls in between.
  const day = dayOf(Date.now());
  await Promise.all(leaves.map((labels, id) => open(`${id}`, { labels })));
  if (day !== dayOf(Date.now())) return;
  expect(await rowsOf({ by: "label", label: "team" })).toEqual({ tfalse: 611, ttrue: 9 });
  expect((await report({ by: "label", label: "team" })).gaps).toHaveLength(1);
  const { rows, gaps } = await report({ by: "label", label: "ticket" });
  expect(rows.filter(({ kind }) => kind !== "named")).toMatchObject([
    { name: "(others)", leaves: 120 },
  ]);
  expect(gaps).toContainEqual(expect.stringContaining("too many names"));
});

test("summaries make way within the budget and say so, and the totals stay whole", async () => {
  await limitResults(store, 100_000);
  for (let id = 0; id < 300; id++) {
    await (await open(`${id}`, { submittedBy: `user-${id}` })).end();
    await store.redis.del(`test:leaf:v1:record:${id}`);
    await new Records(store, 0).prune();
  }
  const kept = await Array.fromAsync(ledger.summaries(0));
  expect(kept[0].sessionId).toBe("299");
  expect(JSON.stringify(kept).length).toBeLessThan(30_000);
  expect(await ledger.droppedUntil()).toBeDefined();
  const { total, rows } = await report();
  expect([total.leaves, total.costUsd]).toEqual([300, 0.135]);
  expect(rows.reduce((sum, row) => sum + row.leaves, 0)).toBe(300);
  expect(rows.length).toBeLessThan(300);
});

test("totals and summaries go 90 days after the result", async () => {
  const old = Date.now() - 92 * DAY_MS;
  await store.redis.xadd("test:leaf:v1:ledger:summaries", `${old}-0`, "summary", "{}");
  await store.redis.xadd("test:leaf:v1:ledger:summaries", `${old + 2 * DAY_MS}-0`, "summary", "[]");
  await records.prune();
  expect(await Array.fromAsync(ledger.summaries(0))).toEqual([[]]);
  await open("a");
  const keys = await store.redis.keys("test:leaf:v1:ledger:2*");
  const days = await Promise.all(keys.map(async (key) => (await store.redis.ttl(key)) / 86_400));
  expect(days.map((left) => left > 90.9 && left <= 92)).toEqual([true, true, true, true]);
});

test("an ended leaf's envelope makes way with its transcript, and so keeps no new leaf out", async () => {
  await limitResults(store, 100_000);
  const envelope = { prompt: "x".repeat(40_000) };
  for (const id of ["a", "b", "c", "d"]) await (await open(id, {}, envelope)).end();
  expect([await records.envelope("a"), await records.envelope("d")]).toEqual([undefined, envelope]);
  const { records: results, transcripts } = await readResultBytes(store);
  expect([results < 10_000, transcripts > 80_000]).toEqual([true, true]);
});

test("leaves that 0.2.0 ended are counted once, also those that it ends after the upgrade", async () => {
  const json = readFileSync(join(ROOT, "fixtures/released/0.2.0/leaves.json"), "utf8");
  const keys = JSON.parse(json.replaceAll("2027-01-04", daysAgo(0)));
  for (const [key, [command, ...args]] of Object.entries(keys))
    await store.redis.call(command, store.prefix + key, ...args);
  await records.prune();
  await records.prune();
  expect((await report()).total).toMatchObject({ leaves: 2, turns: 10, inputTokens: 1000 });

  const { summary } = await records.read("running", "summary");
  const endedAt = new Date().toISOString();
  const ended = { ...summary, status: "responded", usage: usageOf(1), endedAt };
  await store.redis.hset("test:leaf:v1:record:running", "summary", JSON.stringify(ended));
  await store.redis.hdel("test:leaf:v1:open", "running");
  await records.prune();
  expect(await rowsOf({}, "turns")).toEqual({ "(none)": 11 });
});
