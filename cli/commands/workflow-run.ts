import { join } from "node:path";
import { PromoteError } from "../../core/error.ts";
import type { Harness } from "../../workflow/api.ts";
import { billingPolicy } from "../../workflow/billing.ts";
import { loadReplay } from "../../workflow/journal/replay.ts";
import { summarize } from "../../workflow/journal/summary.ts";
import { projectRoot } from "../../workflow/project.ts";
import { runWorkflow } from "../../workflow/run-workflow.ts";
import { loadScript } from "../../workflow/scripts/load.ts";
import { claudeSpawner } from "../../workflow/spawners/claude.ts";
import { codexSpawner } from "../../workflow/spawners/codex.ts";
import { cursorSpawner } from "../../workflow/spawners/cursor.ts";
import type { Outcome } from "../output/print.ts";
import { locate } from "../resolve/locations.ts";
import { parseArgs } from "../workflow/args.ts";
import { exitAfterOutput, hostScript, reserveStdout } from "../workflow/host.ts";
import { localInstructionTokens } from "../workflow/instructions.ts";
import type { LeafOptions } from "../workflow/leaves.ts";
import { LiveView } from "../workflow/live-view.ts";
import { describeResult, describeResume } from "../workflow/report.ts";

interface Options extends LeafOptions {
  args?: string;
  harness?: Harness;
  model?: string;
  resumeFrom?: string;
  maxAgents: number;
  concurrency: number;
  maxCost?: number;
  timeout?: number;
  agentTimeout?: number;
  fullAccess?: boolean;
  subscriptionOnly?: boolean;
  allowApiBilling?: boolean;
}

const HOUR_MS = 3_600_000;

export async function run(options: Options, reference: string): Promise<Outcome> {
  reserveStdout();
  try {
    return await runAndReport(options, reference);
  } finally {
    exitAfterOutput();
  }
}

async function runAndReport(options: Options, reference: string): Promise<Outcome> {
  refuseNesting();
  const { harness = "claude", maxAgents, concurrency, fullAccess = false } = options;
  const root = projectRoot(".");
  const args = parseArgs(options.args);
  const billing = billingPolicy(root, options);
  const replay = await loadReplay(root, options.resumeFrom);
  const script = await loadScript(reference, scriptDirs());
  const wantsLeaves = harness === "leaf" || options.bundle !== undefined;
  const leaves = wantsLeaves
    ? await (await import("../workflow/leaves.ts")).openLeaves(options)
    : undefined;
  const local = { subscriptionOnly: billing === "subscription-only", fullAccess };
  const view = new LiveView();
  try {
    const { state, error } = await runWorkflow({
      ...{ script, args, root, cwd: process.cwd(), billing, replay },
      ...{ harness, model: options.model, digest: leaves?.digest },
      limits: {
        ...{ maxAgents, concurrency, maxCostUsd: options.maxCost, timeoutMs: options.timeout },
        agentTimeoutMs: options.agentTimeout ?? HOUR_MS,
      },
      spawners: {
        claude: claudeSpawner(local),
        codex: codexSpawner(local),
        cursor: cursorSpawner(local),
        leaf: leaves?.spawner,
      },
      instructionTokens: async (name) =>
        name === "leaf" ? leaves?.instructionTokens() : localInstructionTokens(name, root),
      observe: (event, current) => view.observe(event, current),
      signal: hostScript(options.timeout),
    });
    process.stderr.write(describeResume(state));
    const json = { ...summarize(state), result: state.result };
    return { json, text: describeResult(state), error };
  } finally {
    view.stop();
    await leaves?.close();
  }
}

function refuseNesting(): void {
  const outer = process.env.PROMOTE_RUN_ID;
  if (outer) throw new PromoteError("run_nested", `This is an agent of the run ${outer}.`);
}

/** As in Claude Code, the project's scripts come before the user's. */
function scriptDirs(): string[] {
  const { projectDirs, configDir } = locate();
  const dirs = [...projectDirs.map((dir) => join(dir, ".claude")), configDir];
  return dirs.map((dir) => join(dir, "workflows"));
}
