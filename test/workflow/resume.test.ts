import {
  appendFileSync,
  copyFileSync,
  readFileSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { expect, test } from "vitest";
import { settleOptions } from "../../cli/workflow/options.ts";
import { flow, isRunning, project } from "../support/workflows.ts";

test("three identical prompts resume as a, b and c, and so does the resumed run", async () => {
  const p = project(
    `return parallel([1, 2, 3].map(() => () => agent("same")))`,
    ({ calls }) => "abc"[calls - 1],
  );
  const first = await p.run("--concurrency", "1");
  const probes = p.probes();
  const second = await p.run("--resume-from", first.runId);
  const third = await p.run("--resume-from", second.runId);

  for (const run of [first, second, third]) expect(run.result).toEqual(["a", "b", "c"]);
  expect(third.agents).toMatchObject({ total: 3, replayed: 3 });
  expect(third.costUsd).toBeUndefined();
  expect(p.calls()).toHaveLength(3);
  expect(p.probes()).toEqual(probes);
});

test("a 1 MB result resumes, past a torn last line", async () => {
  const p = project(`return (await agent("big")) + (await agent("small"))`, ({ prompt }) =>
    prompt === "big" ? "é\n\u2028x".repeat(250_000) : "!",
  );
  const first = await p.run();
  const file = p.journalFile(first.runId);
  truncateSync(file, statSync(file).size - 1000);

  const resumed = await p.run("--resume-from", "last");
  expect(resumed.result === `${"é\n\u2028x".repeat(250_000)}!`).toBe(true);
  expect(p.prompts()).toEqual(["big", "small"]);
});

test("after kill -9 no child is left, and no finished agent runs twice", async () => {
  const p = project(
    `return [await agent("one"), await agent("two"), await agent("three")]`,
    ({ prompt, calls, hang }) => (calls === 2 ? hang() : prompt),
  );
  const { child, done } = p.launch("flow.mjs");
  await expect.poll(p.prompts).toEqual(["one", "two"]);
  expect((await p.run("--resume-from", "last")).error.code).toBe("run_active");
  child.kill("SIGKILL");
  await done;
  await expect.poll(() => isRunning(p.calls()[1].pid)).toBe(false);
  expect((await p.json("workflow", "list")).runs).toMatchObject([
    { status: "crashed", agents: { succeeded: 1, crashed: 1 } },
  ]);

  expect((await p.run("--resume-from", "last")).result).toEqual(["one", "two", "three"]);
  expect(p.prompts()).toEqual(["one", "two", "two", "three"]);
  expect((await p.json("coord", "status")).peers).toEqual([]);
});

test("a resume that failed early still hands on what its predecessor finished", async () => {
  const p = project(`if (args.stop) throw new Error("no"); return agent("one")`);
  await p.run();
  await p.run("--resume-from", "last", "--args", '{"stop": true}');
  expect((await p.run("--resume-from", "last", "--args", "{}")).result).toBe("one");
  expect(p.calls()).toHaveLength(1);
});

test("an agent runs again if it failed, or if anything but its label changed", async () => {
  const p = project(`await agent("1"); return parallel([() => agent("fails")])`, ({ prompt }) => ({
    text: "1",
    error: prompt === "fails",
  }));
  await p.run();
  const changes = [
    ...[{ stage: "other" }, { harness: "codex" }, { model: "m" }, { maxTurns: 2 }],
    ...[{ schema: { type: "integer" } }, { agentType: "a" }, { entry: "e" }, { label: "same" }],
  ];
  p.write({
    "flow.mjs": flow(`await parallel(args.map((options) => () => agent("1", options)));
      await parallel([() => agent("fails")])`),
  });
  const run = await p.run("--resume-from", "last", "--args", JSON.stringify(changes));
  const { agents } = await p.json("workflow", "show", run.runId);
  expect(agents.filter((agent) => agent.replayedFrom).map(({ label }) => label)).toEqual(["same"]);
  expect(p.calls()).toHaveLength(2 + 8);
});

test("a resume on another harness says that nothing is replayed", async () => {
  const p = project(`return agent("one")`);
  await p.run("--harness", "codex");
  const resumed = await p.run("--resume-from", "last", "--harness", "claude");
  expect(resumed.stderr).toContain("had --harness codex");
});

test("a resume has the script and the options of its run, unless it is given others", async () => {
  const p = project(`return parallel(args.map((text) => () => agent(text)))`);
  const first = ["--args", '["a", "b"]', "--harness", "codex", "--model", "m", "--max-agents", "2"];
  await p.run(...first);
  const again = await p.json("workflow", "run", "--resume-from", "last");
  expect(again).toMatchObject({ result: ["a", "b"], agents: { replayed: 2 } });

  const more = await p.run("--resume-from", "last", "--args", '["a", "c"]');
  expect(more.stderr).toContain(`As in run ${again.runId}: --harness --model --max-agents\n`);
  expect(p.calls().slice(2)).toMatchObject([
    { command: "codex", prompt: "c", args: expect.arrayContaining(["--model=m"]) },
  ]);
  const tooMany = await p.run("--resume-from", "last", "--args", '["d", "e", "f"]');
  expect(tooMany.error.code).toBe("agent_limit");
});

test.each([
  ["the same script", ["flow.mjs"], true],
  ["another script", ["other.mjs"], false],
  ["another harness", ["flow.mjs", "--harness", "codex"], false],
])(
  "whether a resume with %s keeps what the run was allowed",
  async (_, [script, ...flags], kept) => {
    const p = project(`return "done"`);
    copyFileSync(p.path("flow.mjs"), p.path("other.mjs"));
    await p.run("--full-access", "--allow-api-billing", "--max-cost", "1");
    const { runId } = await p.launch(script, "--resume-from", "last", ...flags).done;
    const allowed = kept && { fullAccess: true, allowApiBilling: true };
    expect(p.journal(runId)[0].options).toEqual({ maxCost: 1, ...allowed });
  },
);

test.each([
  [{}, { context: "staging", namespace: "team" }],
  [{ context: "staging" }, { context: "staging", namespace: "team" }],
  [{ namespace: "other" }, { context: "staging", namespace: "other" }],
  [{ context: "live" }, { context: "live" }],
  [{ kubeconfig: "/other" }, { kubeconfig: "/other" }],
])("a resume that is given %j goes to %j", (given, expected) => {
  const earlier = { script: "flow.mjs", options: { context: "staging", namespace: "team" } };
  expect(settleOptions(given, "flow.mjs", earlier).recorded).toEqual(expected);
});

test("a journal that is damaged within, or of a newer format, is refused by name", async () => {
  const p = project(`return 1`);
  const { runId } = await p.run();
  const file = p.journalFile(runId);
  const clean = readFileSync(file, "utf8");
  appendFileSync(file, `{"at":1,"type":"from.the.future"}\r\n\n`);
  expect((await p.json("workflow", "show", runId.slice(-6))).status).toBe("succeeded");

  writeFileSync(file, clean.replace("\n", "\n{oops\n"));
  expect((await p.run("--resume-from", runId)).error.message).toMatch(/Line 2 of .* is damaged/);
  writeFileSync(file, clean.replace('"version":1', '"version":2'));
  expect((await p.json("workflow", "list")).unreadable).toEqual([
    expect.stringMatching(/format 2/),
  ]);
});
