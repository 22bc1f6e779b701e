import { afterEach, expect, test, vi } from "vitest";
import { waitUntilReady } from "../../cli/cluster/wait-ready.ts";

const MINUTE = 60_000;
/** The resource, some time after the push. */
let resourceAt: (ms: number) => object;

vi.mock("../../cli/cluster/follow.ts", () => ({
  follow: () => ({
    current: () => resourceAt(Date.now()),
    next: async (_seen, ms: number) => !vi.setSystemTime(Date.now() + ms),
    [Symbol.dispose]() {},
  }),
}));
afterEach(() => void vi.useRealTimers());

function resource(reason: string, activeAt: number) {
  const ready = {
    type: "Ready",
    status: reason === "Warm" ? "True" : "False",
    reason,
    message: "",
  };
  return {
    metadata: { name: "billing", generation: 1 },
    spec: { digest: "new" },
    status: { observedGeneration: 1, conditions: [ready], checks: { activeAt: String(activeAt) } },
  };
}

function wait(timeline: typeof resourceAt) {
  vi.useFakeTimers({ now: 0, toFake: ["Date"] });
  resourceAt = timeline;
  return waitUntilReady({}, timeline(0), { progress: { show() {}, keep() {}, clear() {} } });
}

test("a push waits for as long as its checks are at work", async () => {
  await wait((ms) => resource(ms < 60 * MINUTE ? "Checking" : "Warm", Math.floor(ms / 10_000)));
  expect(Date.now()).toBe(60 * MINUTE);
});

test.each([
  ["ChecksWaiting", (ms: number) => ms],
  // As when the operator has died.
  ["Checking", () => 0],
])("it gives up on %s without progress, and says that they go on", async (reason, activeAt) => {
  await expect(wait((ms) => resource(reason, activeAt(ms)))).rejects.toMatchObject({
    code: reason,
    message: expect.stringContaining("go on in the cluster"),
  });
  expect(Date.now()).toBe(2 * MINUTE);
});
