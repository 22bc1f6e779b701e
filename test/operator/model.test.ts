import * as fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { ANNOTATIONS } from "../../core/resource/names.ts";
import { conditionOf, listedRevisions } from "../../core/resource/schema.ts";
import { anyEvent, events } from "./events.ts";
import { BLOBS, Model } from "./model.ts";

const anyPause = fc.constantFrom(0, 0, 20, 100, 400, 1500, 1500, 70_000);
const anyRun = fc.array(fc.tuple(anyEvent, anyPause), { minLength: 5, maxLength: 30, size: "max" });

afterEach(() => void vi.useRealTimers());

test("in any order of events, nothing unverified or unchecked is admitted, nothing in use is removed, and all converges", async () => {
  const seen = {
    leaves: 0,
    Warm: 0,
    Candidate: 0,
    StartFailed: 0,
    EvalsFailed: 0,
    Passed: 0,
    ChecksSkipped: 0,
  };
  const property = fc.property(fc.nat(), anyRun, async (seed, run) => {
    vi.useFakeTimers({ now: 1e12, toFake: ["setTimeout", "clearTimeout", "Date"] });
    const model = new Model(seed);
    try {
      for (const name of ["p1", "p2"]) events.createPod(model, name, "main", true);
      for (const [[name, ...args], pause] of run) {
        events[name](model, ...args);
        model.notify();
        await vi.advanceTimersByTimeAsync(pause);
      }
      seen.leaves += model.leaves.length;
      await heal(model);
      expect(model.violations).toEqual([]);
      expect(model.harness.openLeaves(), "checks that were left running").toEqual([]);
      for (const resource of model.resources.values()) {
        expectConverged(model, resource);
        const reasons = new Set(resource.status.conditions.map(({ reason }) => reason));
        for (const reason of reasons) if (reason in seen) seen[reason] += 1;
      }
      expectPodsHoldWhatIsNamed(model);

      const writes = model.writes;
      const checks = model.harness.leaves.size;
      await vi.advanceTimersByTimeAsync(5 * 60_000);
      model.restartOperator();
      await vi.advanceTimersByTimeAsync(60_000);
      expect(model.writes - writes, "writes at steady state, across a restart").toBe(0);
      expect(model.harness.leaves.size - checks, "checks that ran again").toBe(0);
    } finally {
      model.stop();
      vi.clearAllTimers();
    }
  });
  await fc.assert(property, { numRuns: Number(process.env.RUNS ?? 1000) });
  // The runs must reach the states that the promises are about.
  expect(Math.min(...Object.values(seen)), JSON.stringify(seen)).toBeGreaterThan(20);
}, 600_000);

/** Removes every fault, and waits for two rounds. */
async function heal(model: Model) {
  for (const what of Object.keys(model.faults)) events.fault(model, what, false);
  for (const name of model.pods.keys()) events.breakPod(model, name, undefined);
  for (const name of [...model.resources.keys()]) events.suspend(model, name, false);
  while (model.leaves.length > 0) model.endLeaf();
  for (const { digest } of BLOBS) {
    model.blobs.set(digest, "sound");
    model.controller.blobPushed(digest);
  }
  model.notify();
  await vi.advanceTimersByTimeAsync(11 * 60_000);
}

const wantedBy = ({ metadata, spec }) =>
  metadata.annotations?.[ANNOTATIONS.rollbackTo] ?? spec.digest;

function expectConverged(model: Model, resource) {
  const { metadata, spec, status } = resource;
  const revoked = [...model.resources.values()].map(
    (other) => other.metadata.annotations?.[ANNOTATIONS.revoked],
  );
  const history = (model.history.get(metadata.uid) ?? []).map((entry) => entry.digest);
  const digest = wantedBy(resource);
  const pods = [...model.pods.values()].filter(({ pool }) => pool === spec.pool).length;
  const isBad =
    digest === spec.digest ? spec.lockfile.commands.includes("lie") : !history.includes(digest);
  const isUnusable = isBad || revoked.includes(digest);
  const holds = isUnusable ? [undefined] : possibleHolds(model, resource);
  const { reason } = conditionOf(status, "Ready");
  const isHeld = ["Candidate", "StartFailed", "EvalsFailed"].includes(reason);
  if (pods > 0) expect(holds).toContain(isHeld ? reason : undefined);
  const stalled = isUnusable || isHeld;
  const ready = !stalled && pods > 0;

  expect(status.observedGeneration).toBe(metadata.generation);
  expect(status.digest).toBe(history[0]);
  expect(status.candidates?.map((each) => each.digest) ?? [digest]).toEqual([digest]);
  expect(conditionOf(status, "Stalled") !== undefined, "stalled").toBe(stalled);
  expect(conditionOf(status, "Ready").status).toBe(ready ? "True" : "False");
  expect(
    history.slice(2).filter((old) => old !== digest && old !== spec.digest),
    "past the limit",
  ).toEqual([]);
  expect(status.revisions.map((revision) => revision.digest)).toEqual(
    history.filter((old) => !revoked.includes(old)),
  );
  if (ready)
    expect(status).toMatchObject({ digest, pods: { warm: pods, total: pods, failures: [] } });
}

/** What may keep a sound revision from being current. A start check lands on any pod of its pool. */
function possibleHolds(model: Model, resource) {
  const { metadata, spec } = resource;
  const digest = wantedBy(resource);
  const { needs, scores = {} } = BLOBS.find((blob) => blob.digest === digest);
  const place = (model.history.get(metadata.uid) ?? []).findIndex(
    (entry) => entry.digest === digest && entry.pool === spec.pool,
  );
  const candidate =
    spec.candidate && digest === spec.digest && place !== 0 ? "Candidate" : undefined;
  const isSpared = model.isSpared(resource, { digest, pool: spec.pool });
  if (isSpared || metadata.annotations?.[ANNOTATIONS.skipChecks] === digest) return [candidate];
  const fails = Object.values(scores).some((score) => score < (spec.checks?.threshold ?? 1));
  const onceStarted = candidate ?? (fails ? "EvalsFailed" : undefined);
  return [...model.pods.values()]
    .filter(({ pool }) => pool === spec.pool)
    .map(({ environment }) => (needs && environment !== needs ? "StartFailed" : onceStarted));
}

function expectPodsHoldWhatIsNamed(model: Model) {
  const resources = [...model.resources.values()];
  const admitted = resources.flatMap(({ status }) => listedRevisions(status));
  const wanted = resources.flatMap((resource) => [
    resource.spec,
    { ...resource.spec, digest: wantedBy(resource) },
  ]);
  for (const { digest, pool } of admitted)
    expect(model.retired.has(`${pool} ${digest}`), "retired").toBe(false);
  for (const { pool, copies } of model.pods.values()) {
    const here = (placements) =>
      placements.filter((placement) => placement.pool === pool).map(({ digest }) => digest);
    for (const digest of here(admitted)) expect(copies.get(digest)).toBe("intact");
    expect(here([...admitted, ...wanted])).toEqual(expect.arrayContaining([...copies.keys()]));
  }
}
