import { randomUUID } from "node:crypto";
import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { hasKind, hasReason, PromoteError } from "../../core/error.ts";
import { type Ending, POD_EXIT, type RunRecord, type SentScript } from "../../core/jobs/schema.ts";
import { HarnessClient } from "../../core/leaf/client.ts";
import { throughOutage } from "../../core/outage.ts";
import { VERSION } from "../../core/versions.ts";
import { failureOf } from "../../workflow/engine/run.ts";
import { ClusterJournal } from "../../workflow/journal/cluster-journal.ts";
import { ClusterRuns } from "../../workflow/journal/cluster-runs.ts";
import { loadReplay } from "../../workflow/journal/replay.ts";
import { formatDuration } from "../../workflow/journal/summary.ts";
import { loadScript } from "../../workflow/scripts/load.ts";
import type { Script } from "../../workflow/scripts/script.ts";
import { printError } from "../output/print.ts";
import { execute } from "../workflow/execute.ts";
import { leavesOn } from "../workflow/leaves.ts";
import { flagOf, settleOptions } from "../workflow/options.ts";

// The process in a run's pod. The harness says which run is its Job's, and keeps the journal.

/** A run that hangs has nobody to notice it, and would keep its schedule from ever firing again. */
const DEFAULT_TIMEOUT_MS = 24 * 3_600_000;

const podSchema = z.object({
  PROMOTE_JOB: z.string(),
  PROMOTE_HARNESS_URL: z.url(),
  PROMOTE_TOKEN: z.string().trim(),
});

type Pod = z.infer<typeof podSchema>;

/** `knownOptions` are those of `workflow run`. */
export async function runJob(knownOptions: string[]): Promise<never> {
  const pod = podSchema.safeParse(process.env).data;
  if (!pod) {
    throw new PromoteError("usage", "This command runs only in the pod of a detached run.", {
      hint: "Use `promote workflow run --detach`.",
    });
  }
  // Whatever has been acted on is in the journal already, and the next pod goes on from there.
  process.on("SIGTERM", () => process.exit(POD_EXIT.interrupted));
  process.on("exit", failEarlyExit);
  const ending = await takeRun(pod, knownOptions).catch(giveUp);
  process.off("exit", failEarlyExit);
  if (ending.error) process.stderr.write(`error: ${ending.error.message} [${ending.error.code}]\n`);
  process.exit(ending.status === "succeeded" ? 0 : POD_EXIT.runFailed);
}

/** A script that calls process.exit() has not succeeded. */
function failEarlyExit(code: number): void {
  if (code === 0) process.exitCode = POD_EXIT.runFailed;
}

async function takeRun(pod: Pod, knownOptions: string[]): Promise<Ending> {
  const { jobs } = clientFor(pod);
  const writer = randomUUID();
  const run = await throughOutage(() => jobs.claim({ job: pod.PROMOTE_JOB, writer }));
  if (run.ending) return run.ending;
  const journal = await ClusterJournal.open(jobs, { runId: run.runId, writer, onLost: giveUp });
  try {
    await runScript(clientFor(pod, run.submittedBy), run, journal, knownOptions);
    return await journal.finish();
  } catch (error) {
    if (isPassing(error)) throw error;
    return journal.finish(failureOf(error));
  }
}

async function runScript(
  client: HarnessClient,
  run: RunRecord,
  journal: ClusterJournal,
  knownOptions: string[],
): Promise<void> {
  const request = await client.jobs.requestOf(run.runId);
  refuseUnknown(Object.keys(request.options).filter((name) => !knownOptions.includes(name)));
  const root = layOut(request.script);
  const given = { timeout: DEFAULT_TIMEOUT_MS, ...request.options, harness: "leaf" } as const;
  const settled = { ...settleOptions(given, request.script.path, undefined), args: request.args };
  const replay = await loadReplay(new ClusterRuns(client.jobs), run.resumedFrom);
  await execute({
    ...settled,
    script: await loadInTime(root, request.script, given.timeout),
    root,
    replay,
    leaves: leavesOn(client, run.digest ?? "", { ...settled.recorded, pool: run.pool }),
    inCluster: journal,
  });
}

/** A module can wait for ever as it loads, before the engine has started to keep the time. */
async function loadInTime(
  root: string,
  { name, path, dirs }: SentScript,
  timeoutMs: number,
): Promise<Script> {
  const loading = loadScript(
    join(root, path),
    dirs.map((dir) => ({ ...dir, path: join(root, dir.path) })),
  );
  const script = await Promise.race([loading, sleep(timeoutMs)]);
  if (script) return { ...script, name };
  throw new PromoteError(
    "run_timeout",
    `${path} had not loaded after ${formatDuration(timeoutMs)}.`,
  );
}

function clientFor({ PROMOTE_HARNESS_URL, PROMOTE_TOKEN }: Pod, user?: string): HarnessClient {
  const { hostname, port } = new URL(PROMOTE_HARNESS_URL);
  const dial = async () => connect({ host: hostname, port: Number(port), noDelay: true });
  return new HarnessClient(dial, PROMOTE_TOKEN, Promise.resolve(user));
}

/** A newer CLI may have sent a limit that this one would ignore. */
function refuseUnknown(options: string[]): void {
  if (options.length === 0) return;
  const message = `The cluster's promote, ${VERSION}, has no ${options.map(flagOf).join(" or ")}.`;
  throw new PromoteError("option_unsupported", `${message} Upgrade the chart, or leave that out.`);
}

/**
 * Writes the files, changes to where the script starts, and gives their folder. It is the same in
 * every pod, since a path may find its way into a prompt.
 */
function layOut({ files, cwd }: SentScript): string {
  const root = join(realpathSync(tmpdir()), "run");
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  mkdirSync(join(root, cwd), { recursive: true });
  process.chdir(join(root, cwd));
  return root;
}

/** A new pod may do better. One that has a wrong token reads the Secret again. */
function isPassing(error: unknown): boolean {
  return hasKind(error, "unreachable", "service", "access") || hasReason(error, "run_taken_over");
}

function giveUp(error: unknown): never {
  printError(error, false);
  process.exit(isPassing(error) ? POD_EXIT.interrupted : POD_EXIT.runFailed);
}
