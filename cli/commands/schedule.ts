import { Document, visit } from "yaml";
import { PromoteError } from "../../core/error.ts";
import { type Schedule, scheduleNameSchema, statusOfRun } from "../../core/jobs/schema.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import type { HarnessClient } from "../../core/leaf/client.ts";
import { checkOutputs } from "../files/for-run.ts";
import type { Outcome } from "../output/print.ts";
import { count, printable, table } from "../output/style.ts";
import { holdsSecret } from "../preflight/secrets.ts";
import { projectLockfile } from "../project-lockfile.ts";
import { textOfArgs } from "../workflow/args.ts";
import { openCluster } from "../workflow/locate-run.ts";
import type { GivenOptions } from "../workflow/options.ts";
import { type Draft, draftRequest, optionsToSend } from "../workflow/request.ts";

interface CreateOptions extends GivenOptions {
  cron: string;
  timeZone: string;
  entry?: string;
  output?: string[];
  workflow?: string;
  replace?: boolean;
  yaml?: boolean;
}

/** A scheduled entry is a workflow of one agent, so that it is seen, stopped and resumed like any run. */
const ENTRY_SCRIPT = `export default async ({ agent, args }) => {
  const options = { entry: args.entry, label: "/" + args.entry, subagents: true, details: true };
  const { value, findings, patch, leaf } = await agent(args.arguments, { ...options, outputs: args.outputs });
  const notes = findings.map(({ title, body }) => "Finding: " + title + "\\n" + body);
  const files = leaf && "To get its files: promote leaves cp " + leaf;
  return [value, ...notes, patch, files].filter(Boolean).join("\\n\\n");
};
`;

export async function create(options: CreateOptions, name: string): Promise<Outcome> {
  const { cron, timeZone, entry, output, workflow, replace, yaml, ...given } = options;
  checkName(name);
  refuseCredential(textOfArgs(given.args) ?? "");
  if ((entry === undefined) === (workflow === undefined)) {
    throw new PromoteError("usage", "Say what to run, with either --entry or --workflow.");
  }
  if (output && workflow !== undefined) {
    throw new PromoteError("usage", "--output needs --entry.", {
      hint: "In a script, give agent() the option `outputs`.",
    });
  }
  checkOutputs(output);
  const draft =
    entry === undefined ? draftRequest(given, workflow) : draftForEntry(given, entry, output);
  const bundle = given.bundle ?? projectLockfile().options.name;
  const { schedule, cronJob } = await withHarness(options, async (harness) => {
    // What goes into git must not depend on who printed it.
    const submittedBy = yaml ? `schedule:${name}` : await harness.user;
    const request = { bundle, ...draft, submittedBy };
    return harness.jobs.createSchedule({ name, cron, timeZone, request, replace, dryRun: yaml });
  });
  if (yaml) return { json: cronJob, text: formatManifest(cronJob) };
  const text = `${name} runs ${schedule.runs} with the bundle ${bundle}. Next: ${nextOf(schedule)}.`;
  return { json: schedule, text: printable(text) };
}

export async function list(options: ClusterOptions): Promise<Outcome> {
  const schedules = await withHarness(options, (harness) => harness.jobs.listSchedules());
  if (schedules.length === 0) return { json: { schedules }, text: "There are no schedules." };
  const rows = schedules.map((schedule) => [
    schedule.name,
    schedule.cron,
    schedule.runs ?? "",
    schedule.bundle ?? "",
    nextOf(schedule),
    lastResultOf(schedule),
    schedule.lastRun?.runId ?? "",
  ]);
  const head = ["NAME", "CRON", "RUNS", "BUNDLE", "NEXT", "LAST", "LAST RUN"];
  const causes = schedules.flatMap(({ name, problem, lastRun }) => {
    const cause = problem ?? lastRun?.ending?.error?.message ?? lastRun?.waiting;
    return cause ? printable(`${name}: ${cause}`) : [];
  });
  const text = [table([head, ...rows]), causes.join("\n")].filter(Boolean).join("\n\n");
  return { json: { schedules }, text };
}

export async function remove(options: ClusterOptions, name: string): Promise<Outcome> {
  checkName(name);
  const { lastRun } = await withHarness(options, (harness) => harness.jobs.deleteSchedule(name));
  const goesOn = lastRun && !lastRun.ending ? lastRun.runId : undefined;
  const note = goesOn
    ? ` Its current run goes on. To stop that: promote workflow cancel ${goesOn}`
    : "";
  return { json: { name, goesOn }, text: `Deleted ${name}.${note}` };
}

function draftForEntry(given: GivenOptions, typed: string, outputs?: string[]): Draft {
  if (given.send) throw new PromoteError("usage", "--send needs --workflow.");
  const entry = typed.replace(/^\//, "");
  const files = { "entry.mjs": ENTRY_SCRIPT };
  return {
    entry,
    args: { entry, arguments: textOfArgs(given.args) ?? "", ...(outputs && { outputs }) },
    options: optionsToSend(given),
    script: { name: `/${entry}`, path: "entry.mjs", cwd: "", dirs: [], files },
  };
}

function refuseCredential(args: string): void {
  if (!holdsSecret(args)) return;
  throw new PromoteError(
    "secret_found",
    "--args holds a credential, and the CronJob would show it.",
    {
      hint: "Take it out. Give it to the pool as a Secret, where an agent can use it.",
    },
  );
}

function checkName(name: string): void {
  const problem = scheduleNameSchema.safeParse(name).error?.issues[0]?.message;
  if (problem)
    throw new PromoteError("schedule_invalid", `The name "${name}" ${problem}.`, {
      hint: "Choose one such as nightly-triage.",
    });
}

export function formatManifest(cronJob: object): string {
  const document = new Document(cronJob, { aliasDuplicateObjects: false });
  visit(document, {
    Scalar(key, node) {
      if (key === "key" || typeof node.value !== "string") return;
      // Kubernetes reads YAML 1.1, where an unquoted `on` or `1_000` is not a string.
      node.type = node.value.includes("\n") ? "BLOCK_LITERAL" : "QUOTE_DOUBLE";
    },
  });
  return document.toString({ lineWidth: 0 }).trimEnd();
}

function nextOf({ suspended, nextAt, timeZone = "Etc/UTC" }: Schedule): string {
  if (nextAt === undefined) return suspended ? "suspended" : "unknown";
  // Swedish dates are written as in ISO 8601.
  const format = new Intl.DateTimeFormat("sv", {
    timeZone,
    dateStyle: "short",
    timeStyle: "short",
  });
  return `${format.format(nextAt)} ${timeZone}`;
}

/** A script that returns has succeeded, whatever went wrong on its way. That must not look clean. */
export function lastResultOf({ problem, lastRun }: Schedule): string {
  if (problem) return "failed";
  if (!lastRun) return "none yet";
  const { ending, progress } = lastRun;
  if (ending?.status === "failed") return `failed (${ending.error?.code})`;
  const faults = [
    progress?.agents.failed &&
      `${progress.agents.failed} of ${progress.agents.total} agents failed`,
    progress?.failedStages && `${count(progress.failedStages, "stage")} threw`,
  ].filter(Boolean);
  const status = statusOfRun(lastRun);
  return faults.length > 0 ? `${status} (${faults.join(", ")})` : status;
}

async function withHarness<T>(
  options: ClusterOptions,
  use: (harness: HarnessClient) => Promise<T>,
): Promise<T> {
  const { harness } = await openCluster(options);
  return use(harness).finally(() => harness.close());
}
