import type { Command } from "commander";
import { collect, examples, runs, withClusterOptions } from "./define.ts";

const RUN = "a run's id, or a part of it";

/** A schedule takes every other option of `workflow run`, so a new one needs no line here. */
const NOT_FOR_SCHEDULES = [
  "--detach",
  "--resume-from",
  "--harness",
  "--patch",
  "--full-access",
  "--subscription-only",
  "--allow-api-billing",
  "--json",
];

/** The commands for runs in the cluster. `run` is `workflow run`, with all its options. */
export function defineUnattendedCommands(program: Command, workflow: Command, run: Command): void {
  const attach = withClusterOptions(workflow.command("attach"))
    .description("Follow a detached run, and print what it returns. Leaving cancels nothing")
    .argument("[run]", RUN, "last")
    .option("--patch <file>", "write the changes of a run with --repo here")
    .addHelpText("after", examples("promote workflow attach 20270102-154500-9f3a1c"));
  runs(attach, async () => (await import("../commands/workflow-runs.ts")).attach);

  const cancel = withClusterOptions(workflow.command("cancel"))
    .description("Stop a detached or scheduled run, and its leaves")
    .argument("<run>", RUN)
    .addHelpText("after", examples("promote workflow cancel 9f3a1c"));
  runs(cancel, async () => (await import("../commands/workflow-runs.ts")).cancel);

  workflow.command("job", { hidden: true }).action(async () => {
    await import("../configure-zod.ts");
    const { runJob } = await import("../commands/workflow-job.ts");
    await runJob(run.options.map((option) => option.attributeName()));
  });

  defineSchedules(
    program.command("schedule").description("Run an entry or a workflow at set times"),
    run,
  );
}

function defineSchedules(schedule: Command, run: Command): void {
  const load = () => import("../commands/schedule.ts");
  const create = schedule
    .command("create")
    .description("Create a CronJob that runs with the bundle's current revision each time")
    .argument("<name>")
    .requiredOption("--cron <line>", "when, such as '30 2 * * *'")
    .option("--time-zone <name>", "of the cron line, such as Europe/Berlin", "Etc/UTC")
    .option("--entry <name>", "run this command or skill, with --args as its arguments")
    .option("--output <glob>", "keep these files of the entry's leaf (repeatable)", collect)
    .option("--workflow <script>", "run this script, as it is now")
    .option("--replace", "change the schedule if it exists")
    .option("--yaml", "print the CronJob for GitOps, and create nothing")
    .addHelpText(
      "after",
      examples(
        "promote schedule create digest --cron '0 7 * * 1-5' --time-zone Europe/Berlin --entry digest",
        "promote schedule create triage --cron @hourly --workflow triage.mjs --max-cost 5 --yaml",
      ),
    );
  for (const option of run.options) {
    if (!NOT_FOR_SCHEDULES.includes(option.long ?? "")) create.addOption(option);
  }
  runs(create, async () => (await load()).create);

  const list = withClusterOptions(schedule.command("list")).description(
    "List the schedules, with each one's last result and next time",
  );
  runs(list, async () => (await load()).list);

  const remove = withClusterOptions(schedule.command("delete"))
    .description("Delete a schedule. A run that is under way goes on")
    .argument("<name>");
  runs(remove, async () => (await load()).remove);
}
