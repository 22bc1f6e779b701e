import type { PromoteError } from "../../core/error.ts";
import { billingPolicy } from "../../workflow/billing.ts";
import type { Plan } from "../../workflow/engine/run.ts";
import type { Replay } from "../../workflow/journal/replay.ts";
import type { RunState } from "../../workflow/journal/state.ts";
import type { JournalStore } from "../../workflow/journal/write.ts";
import { runWorkflow } from "../../workflow/run-workflow.ts";
import type { Script } from "../../workflow/scripts/script.ts";
import { claudeSpawner } from "../../workflow/spawners/claude.ts";
import { codexSpawner } from "../../workflow/spawners/codex.ts";
import { cursorSpawner } from "../../workflow/spawners/cursor.ts";
import type { LocalSettings } from "../../workflow/spawners/spawner.ts";
import { hostScript } from "./host.ts";
import { localInstructionTokens } from "./instructions.ts";
import type { Leaves } from "./leaves.ts";
import { LiveView } from "./live-view.ts";
import type { SettledOptions } from "./options.ts";

const HOUR_MS = 3_600_000;

export interface Execution extends SettledOptions {
  script: Script;
  root: string;
  replay: Replay;
  leaves?: Leaves;
  /** For a run in the cluster: its journal, and a signal that ends it. It has no local agents. */
  inCluster?: JournalStore & { signal: AbortSignal };
}

/** Turns a run's options into the engine's plan, and runs it: in a terminal and in a pod alike. */
export async function execute(
  execution: Execution,
): Promise<{ state: RunState; error?: PromoteError }> {
  const { script, args, root, replay, harness, keptFlags, leaves, inCluster } = execution;
  const options = execution.recorded;
  const billing = billingPolicy(root, options);
  const local = {
    subscriptionOnly: billing === "subscription-only",
    fullAccess: options.fullAccess ?? false,
  };
  const interrupted = hostScript(options.timeout);
  const view = new LiveView();
  const plan: Plan & { script: Script } = {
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
    spawners: { ...(inCluster ? {} : localSpawners(local)), leaf: leaves?.spawner },
    instructionTokens: async (name) =>
      name === "leaf" ? leaves?.instructionTokens?.() : localInstructionTokens(name, root),
    observe: (event, current) => view.observe(event, current),
    signal: inCluster ? AbortSignal.any([interrupted, inCluster.signal]) : interrupted,
  };
  return runWorkflow(plan, inCluster).finally(() => view.stop());
}

function localSpawners(settings: LocalSettings) {
  return {
    claude: claudeSpawner(settings),
    codex: codexSpawner(settings),
    cursor: cursorSpawner(settings),
  };
}
