import * as fc from "fast-check";
import { beforeEach, expect, test } from "vitest";
import { digestOf } from "../../core/digest.ts";
import { NO_BUNDLE, readDemand } from "../../core/store/demand.ts";
import { Holds } from "../../harness-lib/server/line/holds.ts";
import { Line } from "../../harness-lib/server/line/line.ts";
import { RECENT_TURNS } from "../../harness-lib/server/line/structure.ts";
import { Records } from "../../harness-lib/server/records.ts";
import { enqueue } from "../support/line.ts";
import { useRedis } from "../support/redis.ts";
import "../support/seed.ts";

const store = useRedis();
const [A, B] = [digestOf("a"), digestOf("b")];
let records: Records;
let line: Line;

beforeEach(async () => {
  await store.redis.flushall();
  records = new Records(store, 60);
  line = new Line(store, 60_000);
});

async function next(passedOver = []) {
  const call = await line.call("default", passedOver);
  return typeof call === "string" ? undefined : line.take(call);
}

async function end(sessionId: string, owner = null) {
  const { summary } = await records.read(sessionId, "summary");
  expect(await records.end({ ...summary, status: "aborted" }, {}, owner)).toBe(true);
}

async function fill(count: number, fields: object, prefix = "bulk") {
  await Promise.all(
    Array.from({ length: count }, (_, at) => enqueue(records, `${prefix}-${at}`, fields)),
  );
}

const anyLeaf = fc.record({
  who: fc.constantFrom({}, { submittedBy: 'a:"é' }, { run: "1", submittedBy: "b" }, { run: "2" }),
  priority: fc.constantFrom(0, 0, 0, 100, -100, 9),
  configRef: fc.constantFrom(A, A, B, undefined),
});
const anyStep = fc.oneof(
  { weight: 6, arbitrary: fc.record({ submit: anyLeaf }) },
  { weight: 3, arbitrary: fc.record({ passOver: fc.subarray([A, NO_BUNDLE], { maxLength: 1 }) }) },
  fc.record({ cancel: fc.nat() }),
  fc.record({ handBack: fc.nat() }),
);

test("leaves leave by priority, in order within a lane, and by turns between lanes", async () => {
  const holds = new Holds(store, 60_000);
  const steps = fc.array(anyStep, { minLength: 10, maxLength: 50, size: "max" });
  const property = fc.asyncProperty(steps, async (steps) => {
    await store.redis.flushall();
    const [waiting, running] = [[], []];
    const pick = (list, at) => list.splice(at % list.length, 1)[0];
    /** For each lane, the others that it has let go first since it last had a turn. */
    const overtakenBy = new Map();

    async function take(passOver) {
      const eligible = waiting.filter(({ tenant }) => !passOver.includes(tenant));
      const taken = await next(passOver);
      expect(taken === undefined).toBe(eligible.length === 0);
      if (!taken) return undefined;
      const leaf = eligible.find(({ sessionId }) => sessionId === taken.sessionId);
      expect(leaf.priority).toBe(Math.max(...eligible.map(({ priority }) => priority)));
      expect(leaf).toBe(eligible.find(({ lane }) => lane === leaf.lane));
      const rivals = eligible.filter(({ priority }) => priority === leaf.priority);
      overtakenBy.delete(leaf.lane);
      for (const lane of new Set(rivals.map(({ lane }) => lane))) {
        if (lane === leaf.lane) continue;
        expect(overtakenBy.get(lane) ?? []).not.toContain(leaf.lane);
        overtakenBy.set(lane, [...(overtakenBy.get(lane) ?? []), leaf.lane]);
      }
      running.push({ ...pick(waiting, waiting.indexOf(leaf)), owner: taken.owner });
      return leaf.sessionId;
    }

    const actions = {
      async submit({ who, priority, configRef }, arrival) {
        const sessionId = `leaf-${steps.length - arrival}`;
        await enqueue(records, sessionId, { ...who, priority, configRef });
        const lane = JSON.stringify([who, priority]);
        waiting.push({ sessionId, arrival, priority, lane, tenant: configRef ?? NO_BUNDLE });
      },
      passOver: take,
      cancel: (at) => waiting.length > 0 && end(pick(waiting, at).sessionId),
      async handBack(at) {
        if (running.length === 0) return;
        const leaf = pick(running, at);
        await holds.handBack(leaf.sessionId, leaf.owner);
        waiting.push(leaf);
        waiting.sort((a, b) => a.arrival - b.arrival);
      },
    };
    for (const [arrival, step] of steps.entries()) {
      const [[action, argument]] = Object.entries(step);
      await actions[action](argument, arrival);
    }

    const demand = (await readDemand(store)).get("default");
    const digests = new Set(waiting.map(({ tenant }) => tenant).filter((t) => t !== NO_BUNDLE));
    expect([demand?.running ?? 0, demand?.waiting ?? 0]).toEqual([running.length, waiting.length]);
    expect(new Set(demand?.digests)).toEqual(digests);
    const summaries = await records.summariesOf(waiting.map(({ sessionId }) => sessionId));
    await line.addPlaces(summaries);
    for (let place = 1; waiting.length > 0; place++) {
      expect(await take([])).toBe(summaries.find((leaf) => leaf.place === place).sessionId);
    }
    for (const { sessionId, owner } of running) await end(sessionId, owner);
    const left = (await store.redis.keys("*:line:*")).concat(await store.redis.keys("*:queue:v1*"));
    expect(left.filter((key) => !/:(arrival|turns|recent|door)\b/.test(key))).toEqual([]);
  });
  await fc.assert(property, { numRuns: 40 });
});

test("the order holds in whatever order the pods answer", async () => {
  for (const [at, configRef] of [A, A, B, A].entries())
    await enqueue(records, `leaf-${at}`, { configRef });
  const calls = [];
  for (let at = 0; at < 4; at++) calls.push(await line.call("default"));
  expect(await line.call("default")).toBe("nobody");
  await line.leaveDoor("default");
  const order = [];
  const take = async (call) => order.push((await line.take(call)).sessionId);
  await Promise.all(calls.toReversed().map(take));
  expect(order).toEqual(["leaf-0", "leaf-1", "leaf-2", "leaf-3"]);
});

test("places that come free together are shared, and one replica at a time chooses", async () => {
  await fill(3, { run: "a" }, "a");
  await fill(3, { run: "b" }, "b");
  const lanes = [];
  for (let at = 0; at < 4; at++) lanes.push((await line.call("default")).lane);
  expect(lanes.map((lane) => lane.at(-1))).toEqual(["a", "b", "a", "b"]);
  await store.redis.persist("test:leaf:v1:line:door:default");
  const other = new Line(store, 60_000);
  expect(await other.call("default")).toBe("door_taken");
  await line.leaveDoor("default");
  expect(await other.call("default")).toMatchObject({ lane: "0:run:a" });
});

test("a stream of new runs does not starve an old one", async () => {
  await fill(2, { run: "old" });
  await next();
  const order = [];
  for (let at = 0; at < RECENT_TURNS + 2; at++) {
    await enqueue(records, `new-${at}`, { run: `new-${at}` });
    order.push((await next()).sessionId);
  }
  expect([order[0], order.includes("bulk-1")]).toEqual(["new-0", true]);
});

test("a merge leads its own run, and gains nothing on others", async () => {
  const merge = { attachments: { applyPatches: ["patch"] } };
  await enqueue(records, "other", { run: "other" });
  await fill(2, { run: "a" });
  await next();
  await next();
  await enqueue(records, "other-again", { run: "other" });
  await enqueue(records, "merge", { run: "a" }, merge);
  const order = [await next(), await next(), await next()];
  expect(order.map(({ sessionId }) => sessionId)).toEqual(["other-again", "merge", "bulk-1"]);
});

test("demand names the digest of the next leaf first", async () => {
  await enqueue(records, "a", { configRef: A });
  await enqueue(records, "b", { configRef: B, priority: 1 });
  await enqueue(records, "elsewhere", { pool: "other" });
  expect(Object.fromEntries(await readDemand(store))).toEqual({
    default: { running: 0, waiting: 2, digests: [B, A] },
    other: { running: 0, waiting: 1, digests: [] },
  });
});

test("a leaf costs Redis the same commands behind 20 others as behind 2,000", async () => {
  async function commandsForOneLeaf(sessionId: string) {
    await store.redis.config("RESETSTAT");
    await enqueue(records, sessionId, { run: sessionId });
    await line.addPlaces(await records.summariesOf([sessionId]));
    await Promise.all([readDemand(store), line.reconcile(), line.out()]);
    const taken = await next();
    expect(taken.sessionId).toBe(sessionId);
    await end(sessionId, taken.owner);
    const stats = await store.redis.info("stats");
    const stat = (name) => Number(stats.match(new RegExp(`${name}:(\\d+)`))[1]);
    return { commands: stat("total_commands_processed"), bytes: stat("total_net_output_bytes") };
  }
  await fill(20, { run: "bulk" }, "first");
  await next();
  await commandsForOneLeaf("warm-up");
  const short = await commandsForOneLeaf("short");
  await fill(1980, { run: "bulk" });
  const long = await commandsForOneLeaf("long");
  expect(long.commands).toBeLessThan(short.commands * 1.2);
  expect(long.bytes).toBeLessThan(short.bytes * 1.2);
});
