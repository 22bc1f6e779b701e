import { expect, test } from "vitest";
import { NO_USAGE } from "../../core/leaf/result.ts";
import { Records } from "../../harness-lib/server/records.ts";
import { useRedis } from "../support/redis.ts";

const store = useRedis();

async function openLeaf(sessionId: string) {
  const records = new Records(store, 60);
  const summary = { sessionId, pool: "default", status: "queued", usage: NO_USAGE };
  await records.create({ envelope: {}, fingerprint: "f", summary, output: { text: "" } });
  const end = (text, owner) => records.end({ ...summary, status: "responded" }, { text }, owner);
  return { records, end };
}

test("an attempt that another has taken over can neither write nor end the leaf", async () => {
  const { records, end } = await openLeaf("taken");
  await records.change("taken", { set: { owner: "old" } });
  await records.change("taken", { set: { owner: "new" } });

  const event = { type: "text", text: "late" };
  expect(await records.change("taken", { owner: "old", set: { began: true }, event })).toBe(false);
  expect(await end("late", "old")).toBe(false);
  expect(await end("cancelled in the queue", null)).toBe(false);
  expect(await records.read("taken", "began")).toEqual({});
  expect(await records.events("taken", 0)).toEqual([]);

  expect(await end("right", "new")).toBe(true);
  expect(await records.result("taken")).toMatchObject({ text: "right" });
});

test("a leaf has one result", async () => {
  const { records, end } = await openLeaf("ended");
  expect([await end("first", null), await end("second", null)]).toEqual([true, false]);
  expect(await records.result("ended")).toMatchObject({ text: "first" });
});
