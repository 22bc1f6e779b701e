import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { podsFor } from "../../operator/pools/load.ts";
import { decideScale } from "../../operator/pools/scale.ts";

describe("the scale", () => {
  const bounds = fc
    .record({ min: fc.nat(3), span: fc.nat(20), quietMs: fc.integer({ min: 1, max: 60 }) })
    .map(({ min, span, quietMs }) => ({ min, max: Math.max(1, min + span), quietMs }));
  const rarely = fc.nat(9).map((number) => number === 0);
  const step = fc.record({
    wait: fc.nat(20),
    needed: fc.oneof(fc.constant(0), fc.nat(30)),
    isUncertain: rarely,
    restarts: rarely,
    byHand: fc.option(fc.nat(30), { freq: 2, nil: undefined }),
    /** Whether the write fails, as in a conflict. */
    isLost: rarely,
  });

  /** `needs` has what was needed at each step, or may have been. */
  function expectSound(target: number, { bounds, replicas, needed, isUncertain, now }, needs) {
    const { min, max, quietMs } = bounds;
    const recent = needs.filter(({ at }) => now - at < quietMs).map(({ pods }) => pods);
    expect(target).toBeGreaterThanOrEqual(Math.max(min, Math.min(needed, max)));
    expect(target).toBeGreaterThanOrEqual(Math.min(replicas, max, Math.max(...recent)));
    expect(target).toBeLessThanOrEqual(Math.max(replicas, min, Math.min(needed, max)));
    if (isUncertain) expect(target).toBeGreaterThanOrEqual(replicas);
    else expect(target).toBeLessThanOrEqual(max);
  }

  function play(bounds, steps) {
    const needs = [];
    let [replicas, now, memory] = [1, 0, undefined];
    for (const { wait, needed, isUncertain, restarts, byHand, isLost } of steps) {
      now += wait;
      replicas = byHand ?? replicas;
      const facts = { bounds, replicas, needed, isUncertain, now };
      const isBlind = isUncertain || restarts || !memory;
      needs.push({ at: now, pods: isBlind ? Math.max(needed, replicas) : needed });
      const decision = decideScale(facts, restarts ? undefined : memory);
      expectSound(decision.target, facts, needs);
      memory = decision.memory;
      if (!isLost) replicas = decision.target;
    }
    const idle = { bounds, replicas, needed: 0, isUncertain: false };
    memory = decideScale({ ...idle, now }, memory).memory;
    expect(decideScale({ ...idle, now: now + bounds.quietMs }, memory).target).toBe(bounds.min);
  }

  test("grows at once, shrinks only after a quiet period, and never on missing knowledge", async () => {
    await fc.assert(fc.property(bounds, fc.array(step, { size: "medium" }), play), {
      numRuns: 300,
    });
  });

  test("keeps pods that were added by hand for one quiet period", () => {
    const facts = { bounds: { min: 0, max: 9, quietMs: 10 }, needed: 0, isUncertain: false };
    let memory: undefined;
    const at = (now: number, replicas: number) => {
      const decision = decideScale({ ...facts, replicas, now }, memory);
      memory = decision.memory;
      return decision.target;
    };
    expect([at(0, 0), at(100, 5), at(109, 5), at(110, 5)]).toEqual([0, 5, 5, 0]);
  });
});

test.each([
  ["nothing", 0, [], [], 1, 0],
  ["one for each leaf", 7, ["a"], ["a1", "a1"], 1, 7],
  ["no second one for a leaf that has just got its own", 1, ["a"], ["a1"], 1, 1],
  ["as few as hold one bundle's leaves", 9, ["a"], [], 4, 3],
  ["one for each bundle", 3, ["a", "b", "c"], [], 4, 3],
  ["one more when others' leaves are spread over all", 4, ["b"], ["a1", "a1", "a1"], 4, 4],
  ["one more for a leaf without a bundle", 2, [], ["a1"], 4, 2],
  ["none more while its bundle's pod has room", 3, ["a"], ["a2"], 4, 1],
  ["those that hold a lease that no line knows of", 0, [], ["a1", "b1", "c0"], 1, 2],
])("the pods that are needed: %s", (_name, leaves, digests, pods, leavesPerPod, expected) => {
  const uses = pods.map(([tenant, count]) => ({ tenant, leaves: Number(count), isOpen: true }));
  expect(podsFor({ leaves, digests, isProbed: false }, uses, leavesPerPod)).toBe(expected);
});
