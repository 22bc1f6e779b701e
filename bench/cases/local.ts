import { spawnSync } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { join, resolve } from "node:path";
import { HOOK_NAME } from "../../workflow/coord/hook-command.ts";
import { loadReplay } from "../../workflow/journal/replay.ts";
import { localRuns } from "../../workflow/journal/source.ts";
import { runWorkflow } from "../../workflow/run-workflow.ts";
import type { Spawner } from "../../workflow/spawners/spawner.ts";
import type { Input } from "../input.ts";
import { type Case, run, timed } from "../measure.ts";
import { NODE, PROMOTE, type Rig } from "../rig.ts";

export async function* localCases(rig: Rig, input: Input): AsyncGenerator<Case> {
  // In a process of its own, since forking one as large as this would be slower.
  const script = `const start = performance.now();
    for (let i = 0; i < 100; i++) child_process.spawnSync("/bin/true");
    console.log(String((performance.now() - start) / 100));`;
  const spawnTrue = async () => Number(await run(NODE, ["-e", script]));
  for (const agents of [50, 5000]) {
    yield {
      name: `Workflow engine, for each of ${agents.toLocaleString("en")} agents`,
      target: 1,
      baseline: { name: "spawning `/bin/true`", run: spawnTrue },
      ours: async () =>
        (await timed(() => fanOut(mkdtempSync(join(rig.dir, "run-")), agents))) / agents,
    };
  }

  const node = (args: string[], stdin?: string) => () =>
    timed(async () => {
      const { status } = spawnSync(NODE, args, { ...rig.userOf(input), input: stdin });
      if (status !== 0) throw new Error(`${args.join(" ")} exited with ${status}`);
    });
  const baseline = { name: "`node -e 0`", run: node(["-e", "0"]) };
  yield { name: "`promote --help`", target: 0.5, baseline, ours: node([PROMOTE, "--help"]) };
  const event = {
    hook_event_name: "PreToolUse",
    session_id: "bench",
    cwd: input.project,
    tool_input: { file_path: "a.ts" },
  };
  yield {
    name: "The coordination hook",
    target: 0.5,
    baseline,
    ours: node([resolve("dist/cli", HOOK_NAME)], JSON.stringify(event)),
  };
}

/** Answers at once, which leaves only the engine's own work: journal, heartbeat and claims. */
const instant: Spawner = {
  unsupported: [],
  reportsCost: true,
  local: true,
  probe: async () => ({ login: true }),
  async spawn({ onStart }) {
    await onStart("child");
    return { text: "Done.", costUsd: 0.01 };
  },
};

async function fanOut(root: string, agents: number): Promise<void> {
  const { error } = await runWorkflow({
    script: {
      name: "bench",
      path: "bench.js",
      run: ({ agent, parallel }) =>
        parallel(Array.from({ length: agents }, (_, i) => () => agent(`Task ${i}`))),
    },
    args: {},
    root,
    cwd: root,
    harness: "claude",
    limits: { maxAgents: agents, concurrency: 4, agentTimeoutMs: 60_000 },
    billing: "default",
    spawners: { claude: instant },
    replay: await loadReplay(localRuns(root), undefined),
    instructionTokens: async () => 0,
    observe() {},
    signal: new AbortController().signal,
  });
  if (error) throw error;
}
