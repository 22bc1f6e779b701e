import { type Command, InvalidArgumentError, Option } from "commander";
import {
  examples,
  labelOption,
  parseDollars,
  parseDuration,
  priorityOption,
  runs,
  withClusterOptions,
} from "./define.ts";
import { portOption } from "./ui.ts";
import { defineUnattendedCommands } from "./unattended.ts";

export function defineWorkflowCommands(program: Command): void {
  const workflow = program.command("workflow").description("Fan work out to agents from a script");
  defineUnattendedCommands(program, workflow, defineRun(workflow));
  defineViews(workflow);
  defineCoord(program.command("coord").description("Coordinate agents that share a checkout"));
}

function defineRun(workflow: Command): Command {
  const harness = new Option("--harness <name>", "where agents run (default: claude)");
  const run = workflow
    .command("run")
    .description("Run a script, and print what it returns")
    .argument("[script]", "a path, or the name of a script in .claude/workflows or a plugin")
    .option("--args <json>", "the script's args, as JSON, plain text or @FILE")
    .addOption(harness.choices(["claude", "codex", "cursor", "leaf"]))
    .option("--model <name>", "the model of agents that name none")
    .option(
      "--bundle <name>",
      "the PromotedBundle or digest that leaves run with (default: this project's)",
    )
    .option("--pool <name>", "the pool that leaves run in (default: the bundle's)")
    .addOption(labelOption())
    .addOption(priorityOption())
    .option("--repo <url>", "run on leaves, which share a checkout of this repository")
    .option("--ref <ref>", "its branch, tag, commit or full ref")
    .option("--patch <file>", "write the changes of all the agents here")
    .option("--no-checkout", "run a script that expects the project on leaves that lack it")
    .option("--detach", "run it on leaves, as a Job in the cluster, and print the run's id")
    .option(
      "--send <path>",
      "in the cluster, also give the script this file or folder (repeatable)",
      (path: string, earlier: string[] = []) => [...earlier, path],
    )
    .option("--resume-from <run>", "continue that run, or `last`, with its script and options")
    .option("--max-agents <n>", "fail rather than start more agents (default: 50)", parseCount)
    .option("--concurrency <n>", "how many agents work at once (default: 4)", parseCount)
    .option("--max-cost <usd>", "fail once the run has spent more", parseDollars)
    .option("--timeout <duration>", "for the whole run, such as 30m", parseDuration)
    .option("--agent-timeout <duration>", "for each agent (default: 1h)", parseDuration)
    .option("--full-access", "let local agents run any command without permission")
    .option("--subscription-only", "keep every API key from the agents")
    .option("--allow-api-billing", "bill an API key although you are logged in to a subscription")
    .addHelpText(
      "after",
      examples(
        `promote workflow run triage.mjs --args '{"count": 3}'`,
        "promote workflow run triage.mjs --harness leaf --bundle billing --concurrency 20",
        "promote workflow run triage.mjs --args @tickets.json --max-agents 500 --detach",
        "promote workflow run audit --repo https://github.com/acme/api --patch audit.patch",
        "promote workflow run --resume-from last",
      ),
    );
  runs(withClusterOptions(run), async () => (await import("../commands/workflow-run.ts")).run);
  return run;
}

function defineViews(workflow: Command): void {
  const list = withClusterOptions(workflow.command("list"))
    .description("List this project's runs, and the cluster's")
    .option("--local", "do not ask the cluster");
  runs(list, async () => (await import("../commands/workflow-runs.ts")).list);

  const show = withClusterOptions(workflow.command("show"))
    .description("Show a run, or the prompt and result of one of its agents")
    .argument("[run]", "a run's id, or a part of it", "last")
    .argument("[agent]", "an agent's number", parseCount)
    .addHelpText("after", examples("promote workflow show", "promote workflow show last 3"));
  runs(show, async () => (await import("../commands/workflow-runs.ts")).show);

  const ui = workflow
    .command("ui")
    .description("Serve a read-only page of this project's runs on loopback")
    .addOption(portOption());
  runs(ui, async () => (await import("../commands/ui.ts")).workflowUi);
}

function defineCoord(coord: Command): void {
  const init = coord
    .command("init")
    .description("Make your own Claude Code sessions and commits respect file claims")
    .option("--undo", "remove what init added");
  runs(init, async () => (await import("../commands/coord.ts")).init);

  const status = coord.command("status").description("Show the live agents and their claims");
  runs(status, async () => (await import("../commands/coord.ts")).status);
}

function parseCount(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Give a whole number above 0.");
  return Number(text);
}
