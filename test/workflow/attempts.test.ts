import { expect, test } from "vitest";
import { attemptAgent } from "../../workflow/engine/attempts.ts";
import { Run } from "../../workflow/engine/run.ts";
import { gateFor } from "../../workflow/engine/schema.ts";
import { loadReplay } from "../../workflow/journal/replay.ts";
import { localRuns } from "../../workflow/journal/source.ts";
import { project } from "../support/workflows.ts";

test("further attempts only restate, and the first one's patch and findings are kept", async () => {
  const work = { patch: "a patch", findings: ["a finding"] };
  const replies = [
    { text: "I posted four.", ...work },
    { text: "4.5", findings: [] },
    { text: "4" },
  ];
  const requests = [];
  const run = new Run(
    { cwd: ".", limits: {}, replay: {} },
    { state: { agents: [] }, append() {}, stored() {} },
  );
  const task = { entry: "review", repoUrl: "https://example.com/a", ref: "main", subagents: true };
  const outcome = await attemptAgent(run, {
    prompt: "Post comments.",
    options: { ...task, timeoutMs: 60_000 },
    gate: gateFor({ type: "integer" }),
    spawner: { spawn: async (request) => replies[requests.push(request) - 1] },
    charge() {},
  });

  expect(outcome).toMatchObject({ result: 4, ...work });
  expect(requests.map(({ options }) => options)).toEqual(
    [task, {}, {}].map((rest) => ({ ...rest, timeoutMs: 60_000 })),
  );
  expect(requests.map(({ withoutTools }) => withoutTools)).toEqual([undefined, true, true]);
  expect(requests[2].prompt).toMatch(/Do not do it again.*I posted four.*4\.5.*must be integer/s);
});

test("a resume looks for the child that did the task, not the one that was restating", async () => {
  const p = project(`return agent("Count.", {schema: {type: "integer"}})`, ({ calls }) => ({
    text: "four",
    error: calls > 1,
  }));
  const { runId } = await p.run();
  const children = p.journal(runId).filter(({ type }) => type === "attempt.end");
  const { unfinished } = await loadReplay(localRuns(p.project), runId);
  expect(children).toHaveLength(2);
  expect([...unfinished.values()]).toEqual([children[0].childId]);
});
