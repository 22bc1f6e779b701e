import { PromoteError } from "../../core/error.ts";
import { billingPolicy } from "../../workflow/billing.ts";
import { loadReplay } from "../../workflow/journal/replay.ts";
import { localRuns } from "../../workflow/journal/source.ts";
import { projectRoot } from "../../workflow/project.ts";
import { loadScript } from "../../workflow/scripts/load.ts";
import type { Outcome } from "../output/print.ts";
import { execute } from "../workflow/execute.ts";
import { exitAfterOutput, reserveStdout } from "../workflow/host.ts";
import { locateRun } from "../workflow/locate-run.ts";
import { type GivenOptions, refuseNoScript, settleOptions } from "../workflow/options.ts";
import { outcomeOf } from "../workflow/report.ts";
import { checkRepository, deliverPatch } from "../workflow/repository.ts";
import { scriptDirs } from "../workflow/script-dirs.ts";

export async function run(given: GivenOptions, reference?: string): Promise<Outcome> {
  reserveStdout();
  try {
    const outcome = await chooseAndRun(given, reference);
    return given.detach ? outcome : deliverPatch(outcome, given.patch);
  } finally {
    exitAfterOutput();
  }
}

async function chooseAndRun(given: GivenOptions, reference?: string): Promise<Outcome> {
  refuseNesting();
  const earlier =
    given.resumeFrom === undefined ? undefined : await locateRun(given, given.resumeFrom);
  if (earlier && "cluster" in earlier) {
    const { resumeInCluster } = await import("../workflow/detach.ts");
    return resumeInCluster(earlier.cluster, earlier.runId, given, reference);
  }
  if (!given.detach) return runHere(given, reference, earlier?.local.runId);
  if (earlier) {
    const message = `The journal of run ${earlier.local.runId} is on this machine, where a detached run cannot read it.`;
    throw new PromoteError("usage", message, { hint: "Resume it without --detach." });
  }
  return (await import("../workflow/detach.ts")).startDetached(given, reference);
}

async function runHere(
  given: GivenOptions,
  reference?: string,
  resumeFrom?: string,
): Promise<Outcome> {
  checkRepository(given);
  if (given.send) throw new PromoteError("usage", "--send needs --detach.");
  const root = projectRoot(".");
  const replay = await loadReplay(localRuns(root), resumeFrom);
  const script = await loadScript(
    reference ?? replay.from?.script ?? refuseNoScript(),
    scriptDirs(),
  );
  const settled = settleOptions(given, script.path, replay.from);
  const { recorded, harness, bundle } = settled;
  // Options that contradict each other are refused before the cluster is asked anything.
  billingPolicy(root, recorded);
  const wantsLeaves = harness === "leaf" || bundle !== undefined;
  const leaves = wantsLeaves
    ? await (await import("../workflow/leaves.ts")).openLeaves({ ...recorded, bundle })
    : undefined;
  try {
    const { state, error } = await execute({ ...settled, script, root, replay, leaves });
    return outcomeOf(state, error);
  } finally {
    await leaves?.close();
  }
}

function refuseNesting(): void {
  const outer = process.env.PROMOTE_RUN_ID;
  if (outer) throw new PromoteError("run_nested", `This is an agent of the run ${outer}.`);
}
