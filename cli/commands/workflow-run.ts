import { join } from "node:path";
import { PromoteError } from "../../core/error.ts";
import { billingPolicy } from "../../workflow/billing.ts";
import { loadReplay } from "../../workflow/journal/replay.ts";
import { localRuns } from "../../workflow/journal/source.ts";
import { summarize } from "../../workflow/journal/summary.ts";
import { projectRoot } from "../../workflow/project.ts";
import { runWorkflow } from "../../workflow/run-workflow.ts";
import { loadScript } from "../../workflow/scripts/load.ts";
import { claudeSpawner } from "../../workflow/spawners/claude.ts";
import { codexSpawner } from "../../workflow/spawners/codex.ts";
import { cursorSpawner } from "../../workflow/spawners/cursor.ts";
import type { Outcome } from "../output/print.ts";
import { locate } from "../resolve/locations.ts";
import { exitAfterOutput, hostScript, reserveStdout } from "../workflow/host.ts";
import { localInstructionTokens } from "../workflow/instructions.ts";
import { LiveView } from "../workflow/live-view.ts";
import { type GivenOptions, settleOptions } from "../workflow/options.ts";
import { describeResult, describeResume } from "../workflow/report.ts";

const HOUR_MS = 3_600_000;

export async function run(given: GivenOptions, reference?: string): Promise<Outcome> {
  reserveStdout();
  try {
    return await runAndReport(given, reference);
  } finally {
    exitAfterOutput();
  }
}

async function runAndReport(given: GivenOptions, reference?: string): Promise<Outcome> {
  refuseNesting();
  const root = projectRoot(".");
  const replay = await loadReplay(localRuns(root), given.resumeFrom);
  const script = await loadScript(
    reference ?? replay.from?.script ?? refuseNoScript(),
    scriptDirs(),
  );
  const settled = settleOptions(given, script.path, replay.from);
  const { recorded: options, harness, bundle, args, keptFlags } = settled;
  const billing = billingPolicy(root, options);
  const wantsLeaves = harness === "leaf" || bundle !== undefined;
  const leaves = wantsLeaves
    ? await (await import("../workflow/leaves.ts")).openLeaves({ ...options, bundle })
    : undefined;
  const local = {
    subscriptionOnly: billing === "subscription-only",
    fullAccess: options.fullAccess ?? false,
  };
  const view = new LiveView();
  try {
    const { state, error } = await runWorkflow({
      script,
      args,
      root,
      cwd: process.cwd(),
      billing,
      replay,
      harness,
      model: options.model,
      digest: leaves?.digest,
      // A resume must find these leaves, even if the current context has changed by then.
      options: { ...options, ...leaves?.cluster },
      keptFlags,
      limits: {
        maxAgents: options.maxAgents ?? 50,
        concurrency: options.concurrency ?? 4,
        maxCostUsd: options.maxCost,
        timeoutMs: options.timeout,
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
    const warnings = state.logs
      .filter(({ level }) => level === "warning")
      .map(({ message }) => message);
    const json = { ...summarize(state), warnings, result: state.result };
    return { json, text: describeResult(state), error };
  } finally {
    view.stop();
    await leaves?.close();
  }
}

function refuseNoScript(): never {
  throw new PromoteError("usage", "Name a script, or a run to resume with --resume-from.");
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
