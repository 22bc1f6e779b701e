import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { conditionOf } from "../../core/resource/schema.ts";
import { events } from "./events.ts";
import { BLOBS, Model } from "./model.ts";

const [PLAIN, OTHER_PLAIN, NEEDS_JQ, , FAILS] = BLOBS.keys();

let model: Model;
const resource = () => model.resources.get("a");
const condition = (type: string) => conditionOf(resource().status, type);
const state = () => ({
  current: BLOBS.findIndex(({ digest }) => digest === resource().status.digest),
  reason: condition("Ready").reason,
  podsNeeded: model.controller.podsForAdmission("main"),
});

async function after(seconds: number, event: string, ...args: unknown[]) {
  events[event](model, ...args);
  model.notify();
  await vi.advanceTimersByTimeAsync(seconds * 1000);
}
const push = (blob: number, candidate = false) => after(30, "push", "a", blob, "main", candidate);
const wake = (program = "jq") => after(30, "createPod", "p1", "main", true, program);
const sleep = () => after(30, "deletePod", "p1");

async function setPool(changes: object) {
  model.elasticPools.set("main", { max: 3, template: "first", ...changes });
  model.controller.poolChanged("main");
  await vi.advanceTimersByTimeAsync(30_000);
}

async function setSpec(changes: object) {
  model.save({ ...resource(), spec: { ...resource().spec, ...changes } });
  await vi.advanceTimersByTimeAsync(30_000);
}

beforeEach(async () => {
  vi.useFakeTimers({ now: 1e12, toFake: ["setTimeout", "clearTimeout", "Date"] });
  model = new Model(1);
  await setPool({});
  await push(PLAIN);
  expect(state()).toEqual({ current: -1, reason: "Warming", podsNeeded: 1 });
  await wake();
  await sleep();
});
afterEach(() => {
  model.stop();
  vi.useRealTimers();
  expect(model.violations).toEqual([]);
});

test("a sleeping pool's revision stays Ready, and no round, restart or outage wakes it", async () => {
  const asleep = { current: PLAIN, reason: "PoolAsleep", podsNeeded: 0 };
  const { writes } = model;
  await after(3600, "killOperator");
  expect([state(), model.writes, condition("Isolated").status]).toEqual([asleep, writes, "True"]);
  await after(600, "fault", "store", true);
  expect(state()).toEqual(asleep);
});

test("it stays Ready while its first pod is slow to warm, but not once that has failed", async () => {
  await after(0, "createPod", "p1", "main", true);
  // The pod hangs once it has been listed, in the middle of the copy.
  const pod = model.pods.get("p1");
  vi.spyOn(pod.copies, "keys").mockImplementation(() => {
    pod.fault = "hang";
    return [].values();
  });
  await vi.advanceTimersByTimeAsync(20_000);
  expect([condition("Ready").status, resource().status.pods.summary]).toEqual(["True", "0/1"]);
  await vi.advanceTimersByTimeAsync(30_000);
  expect(condition("Ready").reason).toBe("TooFewWarm");
});

test("an edit waits for a pod, and a rollback does not", async () => {
  await push(OTHER_PLAIN);
  expect(state()).toEqual({ current: PLAIN, reason: "Warming", podsNeeded: 1 });
  await wake();
  await sleep();
  await push(PLAIN);
  expect(state()).toEqual({ current: PLAIN, reason: "PoolAsleep", podsNeeded: 0 });
});

test("a candidate lets the pool sleep, and can be accepted then", async () => {
  await push(OTHER_PLAIN, true);
  await wake();
  await sleep();
  expect(state()).toEqual({ current: PLAIN, reason: "Candidate", podsNeeded: 0 });
  expect(resource().status.candidates).toHaveLength(1);
  await after(30, "accept", "a");
  expect(state()).toEqual({ current: OTHER_PLAIN, reason: "PoolAsleep", podsNeeded: 0 });
});

test("neither failed evals nor a missing blob keep it awake", async () => {
  await push(FAILS);
  await wake();
  await sleep();
  expect(state()).toEqual({ current: PLAIN, reason: "EvalsFailed", podsNeeded: 0 });
  await after(30, "apply", "a", OTHER_PLAIN, "main", false);
  expect(state()).toEqual({ current: PLAIN, reason: "BlobMissing", podsNeeded: 0 });
});

test("minReady asks for that many pods, unless the pool can never have them", async () => {
  await setSpec({ minReady: 2 });
  await push(OTHER_PLAIN);
  await wake();
  expect(state()).toEqual({ current: PLAIN, reason: "Warming", podsNeeded: 2 });
  await setSpec({ minReady: 4 });
  expect(state()).toEqual({ current: PLAIN, reason: "TooFewWarm", podsNeeded: 0 });
  expect(condition("Ready").message).toContain("maxReplicas");
});

test("a start is checked again for a new template, and not for each wake", async () => {
  const startChecks = () => [...model.harness.leaves.values()].filter((leaf) => leaf.startCheck);
  await push(NEEDS_JQ);
  await wake("nothing");
  await sleep();
  await wake("nothing");
  await sleep();
  expect([state().reason, startChecks().length]).toEqual(["StartFailed", 1]);
  await setPool({ template: "second" });
  expect(startChecks().length).toBeGreaterThan(1);
  await wake("jq");
  expect(state().current).toBe(NEEDS_JQ);
});

test("pods that cannot start turn Ready false, and those that wait for a node do not", async () => {
  await setPool({ holdup: { message: "Unschedulable", isFailure: false } });
  expect(condition("Ready")).toMatchObject({
    status: "True",
    message: expect.stringContaining("Unschedulable"),
  });
  await setPool({ holdup: { message: "ErrImagePull", isFailure: true } });
  expect(condition("Ready")).toMatchObject({
    reason: "PoolEmpty",
    message: expect.stringContaining("ErrImagePull"),
  });
});

test("a new pod gets what a suspended resource has admitted", async () => {
  await after(30, "suspend", "a", true);
  await wake();
  expect([...model.pods.get("p1").copies.keys()]).toEqual([BLOBS[PLAIN].digest]);
});

test("a new pod first gets the revision that leaves wait for", async () => {
  await push(OTHER_PLAIN);
  await wake();
  await sleep();
  model.controller.leavesAwait("main", [BLOBS[PLAIN].digest]);
  await wake();
  const order = [PLAIN, OTHER_PLAIN].map((blob) => BLOBS[blob].digest);
  expect([...model.pods.get("p1").copies.keys()]).toEqual(order);
});
