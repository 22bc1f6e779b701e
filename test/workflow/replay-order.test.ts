import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { loadReplay } from "../../workflow/journal/replay.ts";
import { localRuns } from "../../workflow/journal/source.ts";
import { runWorkflow } from "../../workflow/run-workflow.ts";
import { tempDir } from "../support/files.ts";

/** Each child answers with its own number, after the next of `delays` turns of the event loop. */
async function runScript(root: string, run, delays: number[], resumeFrom?: string) {
  let children = 0;
  const spawn = async ({ onStart }) => {
    const number = children++;
    onStart();
    for (let turn = 0; turn < delays[number % delays.length]; turn++) await setImmediate();
    return { text: `child ${number}` };
  };
  const { state } = await runWorkflow({
    script: { name: "test", path: "test.js", run },
    root,
    harness: "leaf",
    limits: { maxAgents: 100, concurrency: 100, agentTimeoutMs: 60_000 },
    spawners: { leaf: { unsupported: [], probe: async () => ({}), spawn } },
    replay: await loadReplay(localRuns(root), resumeFrom),
    instructionTokens: async () => 0,
    observe() {},
    signal: new AbortController().signal,
  });
  return { runId: state.runId, result: state.result, children };
}

test("a resume of a finished run starts no agent, and sees the results in the same order", async () => {
  const step = fc.record({ prompt: fc.constantFrom("a", "b"), awaits: fc.nat(12) });
  const branches = fc.array(fc.array(step, { minLength: 1, maxLength: 3 }), {
    minLength: 2,
    maxLength: 4,
  });
  const delays = fc.array(fc.nat(4), { minLength: 1, maxLength: 8 });
  await fc.assert(
    fc.asyncProperty(branches, delays, async (branches, delays) => {
      const script = async ({ agent, parallel }) => {
        const arrived = [];
        const follow = async (steps, branch) => {
          for (const { prompt, awaits } of steps) {
            arrived.push(`${branch}: ${await agent(prompt)}`);
            for (let n = 0; n < awaits; n++) await null;
          }
        };
        await parallel(branches.map((steps, branch) => () => follow(steps, branch)));
        return [arrived, await agent(`Sum up ${arrived}`)];
      };
      const root = tempDir();
      const first = await runScript(root, script, delays);
      const second = await runScript(root, script, delays, first.runId);
      const third = await runScript(root, script, delays, second.runId);
      const replayed = { result: first.result, children: 0 };
      expect([second, third]).toMatchObject([replayed, replayed]);
    }),
    { numRuns: 60 },
  );
});

test("a replay waits for a script that pauses, and not for an agent that an edit removed", async () => {
  const script =
    (pauses: boolean) =>
    async ({ agent }) => {
      const arrived = [];
      const note = async (prompt) => arrived.push(`${prompt}: ${await agent(prompt)}`);
      const slow = note("slow");
      if (pauses) await sleep(5).then(() => note("late"));
      await slow;
      return arrived;
    };
  const root = tempDir();
  const first = await runScript(root, script(true), [100_000, 0]);
  expect(first.result).toEqual(["late: child 1", "slow: child 0"]);
  expect(await runScript(root, script(true), [0], first.runId)).toMatchObject({
    result: first.result,
    children: 0,
  });
  expect(await runScript(root, script(false), [0], first.runId)).toMatchObject({
    result: ["slow: child 0"],
    children: 0,
  });
});
