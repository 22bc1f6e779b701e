import * as fc from "fast-check";
import { expect, test } from "vitest";
import { formatJunit } from "../../cli/evals/junit.ts";
import { PromoteError } from "../../core/error.ts";
import { chanceOfDifference } from "../../core/evals/noise.ts";
import { reportCase } from "../../core/evals/report.ts";
import { runSuite } from "../../core/evals/suite.ts";
import { envelopeSchema } from "../../core/leaf/envelope.ts";
import { NO_USAGE } from "../../core/leaf/result.ts";

const graded = (score: number, costUsd = 0) => ({
  status: "responded",
  grade: { score, graders: [], turns: 1 },
  usage: { ...NO_USAGE, costUsd },
});
const failed = (reason: string) => ({ status: "failed", reason, message: reason });

/** A harness whose leaves end as `endingOf` says, or run on if it says nothing. */
function harnessWhere(endingOf) {
  const leaves = new Map();
  return {
    leaves,
    endingOf,
    async submit(envelope) {
      const { sessionId } = envelopeSchema.parse(envelope);
      const queued = { sessionId, status: "queued", usage: NO_USAGE, queuedAt: "2027-01-01" };
      if (!leaves.has(sessionId)) leaves.set(sessionId, queued);
      return { ...leaves.get(sessionId) };
    },
    async wait(sessionId, signal) {
      const ending = this.endingOf(sessionId);
      if (leaves.get(sessionId).status === "aborted") return leaves.get(sessionId);
      if (ending) return Object.assign(leaves.get(sessionId), ending);
      return new Promise((_, reject) => signal.addEventListener("abort", reject));
    },
    status: async (sessionId) => leaves.get(sessionId),
    async cancel(sessionId) {
      return Object.assign(leaves.get(sessionId), { status: "aborted", reason: "cancelled" });
    },
  };
}

const SUITE = {
  configRef: `sha256:${"a".repeat(64)}`,
  idPrefix: "p",
  cases: [
    { name: "a", runs: 2 },
    { name: "b", runs: 1 },
  ],
};
const statuses = ({ leaves }) => [...leaves.values()].map(({ status }) => status);

test("an outage is no verdict, and the next call runs again only what it spoiled", async () => {
  const harness = harnessWhere((id) => (id === "p/a/2" ? failed("model_error") : graded(1)));
  expect(await runSuite(harness, SUITE)).toMatchObject({
    verdict: "undecided",
    unfinished: ["a"],
    stopped: { reason: "model_error" },
  });
  expect((await runSuite(harness, SUITE)).verdict).toBe("passed");
  expect([...harness.leaves.keys()]).toEqual(["p/a/1", "p/a/2", "p/b/1", "p/a/2.2"]);
});

test("an outage takes the leaves that have not started out of the queue", async () => {
  const harness = harnessWhere((id) => id === "p/a/1" && failed("model_error"));
  expect((await runSuite(harness, SUITE)).stopped.reason).toBe("model_error");
  expect(statuses(harness)).toEqual(["failed", "aborted", "aborted"]);
});

test("leaves that cannot be cancelled are not said to be", async () => {
  const harness = harnessWhere((id) => id === "p/b/1" && graded(1));
  harness.cancel = () => Promise.reject(new Error("away"));
  const stop = new AbortController();
  const options = { ...SUITE, cancel: stop.signal, onCase: () => stop.abort() };
  expect((await runSuite(harness, options)).stopped.message).toContain("may still run");
});

test("a case that fails is a verdict, whatever befalls the others", async () => {
  const harness = harnessWhere((id) => (id === "p/b/1" ? graded(0.5) : failed("model_error")));
  expect((await runSuite(harness, SUITE)).verdict).toBe("failed");
});

test("a run whose pod is lost gets another leaf, but not for ever", async () => {
  const once = harnessWhere((id) => (id === "p/b/1" ? failed("sandbox_lost") : graded(1)));
  expect((await runSuite(once, SUITE)).verdict).toBe("passed");
  const always = harnessWhere(() => failed("interrupted"));
  expect((await runSuite(always, SUITE)).stopped.reason).toBe("interrupted");
});

test("a refusal is reported, and not thrown", async () => {
  const submit = () => Promise.reject(new PromoteError("model_not_configured", "No key."));
  expect(await runSuite({ submit }, SUITE)).toMatchObject({
    verdict: "undecided",
    stopped: { reason: "model_not_configured", message: "No key." },
  });
});

test.each([
  ["cancel", "aborted"],
  ["signal", "queued"],
])("after `%s` the open leaves are %s", async (option, status) => {
  const harness = harnessWhere((id) => id === "p/b/1" && graded(1));
  const stop = new AbortController();
  const options = { ...SUITE, [option]: stop.signal, onCase: () => stop.abort() };
  expect((await runSuite(harness, options)).verdict).toBe("undecided");
  expect(statuses(harness)).toEqual([status, status, "responded"]);
});

test("at the cost limit the rest is cancelled, and nothing has passed", async () => {
  const harness = harnessWhere((id) => id === "p/a/1" && graded(1, 2));
  expect(await runSuite(harness, { ...SUITE, maxCostUsd: 1 })).toMatchObject({
    verdict: "undecided",
    stopped: { reason: "cost_limit" },
    costUsd: 2,
  });
  expect(statuses(harness)).toEqual(["responded", "aborted", "aborted"]);
});

test("cases of any names get leaves of their own", async () => {
  const names = fc.uniqueArray(fc.string({ unit: "grapheme", minLength: 1, maxLength: 20 }), {
    minLength: 1,
  });
  await fc.assert(
    fc.asyncProperty(names, async (all) => {
      const harness = harnessWhere(() => graded(1));
      await runSuite(harness, { ...SUITE, cases: all.map((name) => ({ name, runs: 1 })) });
      expect(harness.leaves.size).toBe(all.length);
    }),
  );
});

test("a score that equals the threshold passes, whatever the rounding", () => {
  expect(reportCase("a", Array(3).fill({ score: 0.7 }), 0.7).passed).toBe(true);
});

test("three runs a side tell two revisions apart only if they do not overlap", () => {
  const [good, bad, mixed] = [
    [1, 1, 1],
    [0, 0, 0],
    [1, 0, 0],
  ];
  expect(chanceOfDifference([[good, bad]])).toBe(0.1);
  expect(chanceOfDifference([[good, mixed]])).toBe(0.4);
  expect(chanceOfDifference([[[1], [0]]])).toBe(1);
  expect(chanceOfDifference(Array(3).fill([good, mixed]))).toBe(0.016);
});

test("the chance of a difference is what dealing the runs in every way gives", async () => {
  const sum = (scores) => scores.reduce((a, b) => a + b, 0);
  const deals = (all, count) =>
    count === 0
      ? [0]
      : all.flatMap((score, at) => deals(all.slice(at + 1), count - 1).map((rest) => score + rest));
  const side = (length) =>
    fc.array(fc.constantFrom(0, 0.25, 0.5, 1), { minLength: length, maxLength: length });
  const pair = fc
    .integer({ min: 1, max: 3 })
    .chain((length) => fc.tuple(side(length), side(length)));
  await fc.assert(
    fc.property(fc.array(pair, { minLength: 1, maxLength: 3 }), (cases) => {
      const sums = cases
        .map(([before, after]) => deals([...before, ...after], after.length))
        .reduce((sofar, own) => sofar.flatMap((a) => own.map((b) => a + b)));
      const middle = sum(cases.flat(2)) / 2;
      const gap = Math.abs(sum(cases.flatMap(([, after]) => after)) - middle);
      const asFar = sums.filter((each) => Math.abs(each - middle) >= gap);
      expect(chanceOfDifference(cases)).toBeCloseTo(asFar.length / sums.length, 5);
    }),
  );
});

test("JUnit tells a failure from a case without a verdict, and keeps text as text", () => {
  const graders = [{ name: "g", weight: 1, passed: false, explanation: '/<a>&"/\x1b' }];
  const runs = [{ sessionId: "p/a/1", score: 0, graders, seconds: 1.5 }];
  const stopped = { reason: "model_error", message: "Overloaded" };
  const xml = formatJunit("billing", {
    cases: [reportCase("a", runs, 1)],
    unfinished: ["b"],
    stopped,
  });
  expect(xml).toContain('<testsuite name="billing" tests="2" failures="1" errors="1">');
  expect(xml).toContain('<failure message="Score 0.00. g: /&#60;a&#62;&#38;&#34;/\ufffd">');
  expect(xml).toContain('name="b"><error type="model_error" message="Overloaded">');
});
