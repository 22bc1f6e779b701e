import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { PromoteError } from "../../core/error.ts";
import { readyDigest } from "../../core/resource/reference.ts";
import { conditionOf } from "../../core/resource/schema.ts";
import { startKeyOf } from "../../operator/checks/start-key.ts";
import { asStored, bundleOf, listPart } from "../support/bundles.ts";
import { events } from "./events.ts";
import { BLOBS, Model } from "./model.ts";

const [PLAIN, OTHER_PLAIN, NEEDS_JQ, PASSES, FAILS, NEVER_STARTS] = BLOBS.keys();

describe("the gate", () => {
  let model: Model;
  const resource = () => model.resources.get("a");
  const condition = (type: string) => conditionOf(resource().status, type);
  const leaves = (field: string) =>
    [...model.harness.leaves.values()].filter((leaf) => leaf[field]);
  const current = () => BLOBS.findIndex(({ digest }) => digest === readyDigest(resource()));

  async function after(seconds: number, event: string, ...args: unknown[]) {
    events[event](model, ...args);
    model.notify();
    await vi.advanceTimersByTimeAsync(seconds * 1000);
  }
  const push = (blob: number, candidate = false) => after(30, "push", "a", blob, "main", candidate);
  const setChecks = (checks: object) => after(30, "setChecks", "a", checks);

  beforeEach(async () => {
    vi.useFakeTimers({ now: 1e12, toFake: ["setTimeout", "clearTimeout", "Date"] });
    model = new Model(1);
    events.createPod(model, "p1", "main", true);
    await push(PLAIN);
  });
  afterEach(() => {
    model.stop();
    vi.useRealTimers();
    expect(model.violations).toEqual([]);
  });

  test("needs no harness for a bundle with nothing to check", async () => {
    model.faults.harness = true;
    await push(OTHER_PLAIN);
    expect([current(), condition("Checked"), resource().status.checks]).toEqual([
      OTHER_PLAIN,
      undefined,
      undefined,
    ]);
  });

  test.each([
    ["harness", "[harness_unreachable]"],
    ["model", "[model_error]"],
    ["queue", 'no pod of the pool "main" is free'],
  ])("waits for the %s, says so, and then goes on", async (fault, cause) => {
    model.faults[fault] = true;
    await push(PASSES);
    const { writes } = model;
    await vi.advanceTimersByTimeAsync(3600_000);
    const waiting = { reason: "ChecksWaiting", message: expect.stringContaining(cause) };
    expect(condition("Ready")).toMatchObject(waiting);
    expect([current(), condition("Stalled")]).toEqual([PLAIN, undefined]);
    expect(model.writes - writes).toBeLessThan(30);
    expect(leaves("evalCase").length).toBeLessThan(100);

    await after(330, "fault", fault, false);
    expect(current()).toBe(PASSES);
  });

  test.each([
    ["requirement_unmet", PASSES, "StartFailed"],
    ["invalid_eval_case", FAILS, "EvalsFailed"],
    ["model_not_configured", FAILS, "ChecksWaiting"],
    ["daily_limit", FAILS, "ChecksWaiting"],
  ])("takes the refusal %s of blob %i as %s", async (code, blob, reason) => {
    model.harness.refusal = new PromoteError(code, "Refused.");
    await push(blob);
    expect([current(), condition("Ready").reason]).toEqual([PLAIN, reason]);
  });

  test("tries again at once when it is pushed after a long outage", async () => {
    model.faults.model = true;
    await push(PASSES);
    await after(600, "fault", "model", true);
    await after(1, "fault", "model", false);
    await after(20, "annotate", "a", "pushedAt", PASSES);
    expect(current()).toBe(PASSES);
  });

  test("keeps revisions from before there were checks, and rolls back to them", async () => {
    await push(NEEDS_JQ);
    await push(OTHER_PLAIN);
    for (const entry of model.history.get(resource().metadata.uid)) delete entry.checks;
    model.faults.harness = true;
    await after(30, "killOperator");
    await after(2, "push", "a", NEEDS_JQ, "main");
    expect([current(), condition("Ready").status]).toEqual([NEEDS_JQ, "True"]);
    expect(resource().status.revisions).toHaveLength(3);
  });

  test("checks one start for all revisions with the same key", async () => {
    await push(NEEDS_JQ);
    await push(PASSES);
    expect([current(), leaves("startCheck").length]).toEqual([PASSES, 1]);
  });

  test("checks the current revision again when its pool changes, and keeps it", async () => {
    await push(PASSES);
    await after(30, "rollPool", "jq");
    expect(leaves("startCheck")).toHaveLength(1);
    await after(30, "rollPool", "bare");
    expect(condition("Checked")).toMatchObject({ status: "False", reason: "StartFailed" });
    expect(condition("Ready")).toMatchObject({
      status: "True",
      message: expect.stringContaining("does not start"),
    });
    await after(30, "rollPool", "jq");
    expect([condition("Checked").status, leaves("evalCase").length]).toEqual(["True", 4]);
  });

  test("admits a revision that did not start once the pool is mended", async () => {
    await push(NEVER_STARTS);
    expect([current(), condition("Stalled").reason]).toEqual([PLAIN, "StartFailed"]);
    expect(leaves("evalCase")).toEqual([]);
    await after(30, "rollPool", "absent");
    expect(current()).toBe(NEVER_STARTS);
  });

  test("keeps a verdict until a retry is asked for, and judges again for free", async () => {
    await push(FAILS);
    expect(condition("Ready").message).toMatch(/1 of 2 cases\. b scored 0\.50: judge: So it is\./);
    await after(30, "annotate", "a", "pushedAt", FAILS);
    expect(leaves("evalCase")).toHaveLength(4);
    await after(30, "annotate", "a", "retryChecksAt", FAILS);
    // This also removes the annotation before it.
    await after(30, "annotate", "a", "pushedAt", FAILS);
    expect([current(), leaves("evalCase").length]).toEqual([PLAIN, 8]);
    await setChecks({ threshold: 0.5 });
    expect([current(), leaves("evalCase").length]).toEqual([FAILS, 8]);
    expect(model.history.get(resource().metadata.uid)[0].checks).toEqual({
      evals: { cases: 2, score: 0.75, costUsd: 1 },
    });
  });

  test("fails a revision whose cases reach the cost limit", async () => {
    await setChecks({ maxCostUsd: 0.5, runs: 5 });
    await push(PASSES);
    expect(condition("Checked")).toMatchObject({
      reason: "EvalsFailed",
      message: expect.stringContaining("maxCostUsd"),
    });
    expect([current(), model.harness.openLeaves()]).toEqual([PLAIN, []]);
  });

  test.each([
    ["a newer push", [["push", "a", OTHER_PLAIN, "main"]]],
    ["a push while the operator is down", [["push", "a", PLAIN, "main"], ["killOperator"]]],
    ["a deletion", [["delete", "a"]]],
    ["a suspension", [["suspend", "a", true]]],
  ])("cancels the leaves after %s", async (_, happenings) => {
    model.faults.queue = true;
    await push(FAILS);
    expect(model.harness.openLeaves()).toHaveLength(4);
    for (const [event, ...args] of happenings) events[event](model, ...args);
    await after(5, "fault", "queue", true);
    expect(model.harness.openLeaves()).toEqual([]);
  });

  test("rolls back without the harness, also to a revision that skipped its checks", async () => {
    await push(PASSES);
    model.faults.harness = true;
    await after(5, "skipChecks", "a", NEVER_STARTS, "main");
    expect([current(), condition("Checked").reason]).toEqual([NEVER_STARTS, "ChecksSkipped"]);
    await after(5, "push", "a", FAILS, "main");
    expect(current()).toBe(NEVER_STARTS);
    await after(2, "push", "a", PASSES, "main");
    expect(current()).toBe(PASSES);
    await after(2, "annotate", "a", "rollbackTo", NEVER_STARTS);
    expect([current(), condition("Checked").reason]).toEqual([NEVER_STARTS, "ChecksSkipped"]);
  });

  test.each([
    [FAILS, PLAIN, "EvalsFailed", true],
    [PASSES, PASSES, "Passed", undefined],
  ])(
    "checks blob %i, which was skipped, when it is pushed anew",
    async (blob, serves, reason, skipped) => {
      await after(5, "skipChecks", "a", blob, "main");
      // This removes the annotation before it.
      await after(5, "annotate", "a", "pushedAt", blob);
      expect(current()).toBe(blob);
      await push(PLAIN);
      await push(blob);
      expect([current(), condition("Checked").reason]).toEqual([serves, reason]);
      const history = model.history.get(resource().metadata.uid);
      expect(history.find(({ digest }) => digest === BLOBS[blob].digest).checks.skipped).toBe(
        skipped,
      );
    },
  );

  test("runs no case of a candidate, and keeps a replaced one only while it is in use", async () => {
    const { copies } = model.pods.get("p1");
    const digests = (...blobs: number[]) => blobs.map((blob) => BLOBS[blob].digest);
    const candidates = () => resource().status.candidates?.map(({ digest }) => digest);
    await push(FAILS, true);
    model.startLeaf({ digest: BLOBS[FAILS].digest, pool: "main" });
    await push(NEEDS_JQ, true);
    await push(PASSES, true);
    expect(candidates()).toEqual(digests(PASSES, FAILS));
    await after(30, "endLeaf");
    expect([...copies.keys()]).toEqual(digests(PLAIN, PASSES));
    expect([current(), leaves("evalCase")]).toEqual([PLAIN, []]);
    await after(30, "accept", "a");
    expect([current(), candidates()]).toEqual([PASSES, undefined]);
  });
});

describe("the key of the start check", () => {
  const claude = { neededBy: [], settings: { user: "prompt/user.json" }, plugins: [], files: [] };
  const tree = { "prompt/user.json": "{}", "files/user/server.js": "1", "skills/a/SKILL.md": "a" };
  function keyOf(files = {}, contents = {}, env = {}) {
    const { manifest, parts } = asStored(bundleOf({ ...tree, ...files }, contents));
    return startKeyOf(
      manifest,
      parts.flatMap((part) => listPart(part).files),
      env,
    );
  }

  test("is absent on Pi unless the pool has to supply something", () => {
    expect(keyOf({}, {}, { STAGE: "test" })).toBeUndefined();
    const keys = [keyOf({}, {}, { TOKEN: null }), keyOf({}, { programs: ["jq"] }), undefined];
    expect(new Set(keys).size).toBe(3);
    expect(keyOf({ "files/user/server.js": "2" }, { programs: ["jq"] })).toBe(keys[1]);
  });

  test.each([
    ["skills/a/SKILL.md", true],
    ["skills/new/SKILL.md", true],
    ["plugins/kit/commands/go.md", true],
    ["context/project/CLAUDE.md", true],
    ["prompt/system.txt", true],
    ["evals/one/case.yaml", true],
    ["prompt/user.json", false],
    ["files/user/server.js", false],
    ["skills/a/server.py", false],
    ["plugins/kit/.mcp.json", false],
  ])("on Claude Code, after an edit of %s, is the same: %s", (path, isSame) => {
    expect(keyOf({ [path]: "edited" }, { claude }) === keyOf({}, { claude })).toBe(isSame);
  });
});
