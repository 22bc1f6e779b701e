import { type Command, InvalidArgumentError, Option } from "commander";
import { EFFORTS } from "../../core/claude/efforts.ts";
import {
  collect,
  examples,
  labelOption,
  parseDollars,
  parseDuration,
  priorityOption,
  runs,
  withClusterOptions,
} from "./define.ts";

const BUNDLE = "a PromotedBundle's name, or a digest";

/** The commands that run leaves, watch them and stop them. */
export function defineLeafCommands(program: Command): void {
  const run = withClusterOptions(program.command("run"))
    .description("Run one leaf, and print its answer")
    .argument("[entry]", "a command or skill of the bundle (default: its entry)")
    .argument("[args...]", "the entry's arguments; put -- before any that starts with -")
    .option("--bundle <name>", `${BUNDLE} (default: this project's)`)
    .option("--prompt <text>", "send this text instead of an entry")
    .option("--pool <name>", "the pool, for a digest that is warm in several")
    .option("--agent <name>", "run as one of the bundle's agents")
    .option("--model <name>", "a model's alias or id")
    .addOption(new Option("--effort <level>", "how hard the model thinks").choices(EFFORTS))
    .option("--max-turns <count>", "how many answers the model may give", parseCount)
    .option("--max-cost <usd>", "what the leaf and its subagents may spend", parseDollars)
    .option("--timeout <duration>", "how long the leaf may run, such as 90s or 1h", parseDuration)
    .option("--repo <url>", "a repository to check out")
    .option("--ref <ref>", "its branch, tag, commit or full ref")
    .option("--repo-instructions", "let its default branch's CLAUDE.md files beat the bundle's")
    .option("--patch <file>", "write the leaf's changes here instead of printing them")
    .option("--input <path>", "put a file or folder in its working directory (repeatable)", collect)
    .option(
      "--accept-secret <fingerprint>",
      "accept one false hit in an input (repeatable)",
      collect,
    )
    .option("--output <glob>", "keep these files of it, and write them here (repeatable)", collect)
    .option("--output-dir <dir>", "where to write those (default: the current folder)")
    .option("--force", "let them replace files")
    .option("--continue <id>", "start from the conversation and the files of an ended leaf")
    .addOption(labelOption())
    .addOption(priorityOption())
    .option("--detach", "print the leaf's id, and do not wait for it")
    .option("--session-id <id>", "the idempotency key (default: a random one)")
    .addHelpText(
      "after",
      examples(
        'promote run triage "Charged twice in May"',
        "promote run review --repo https://github.com/acme/api --ref refs/pull/7/head",
        'promote run --input tickets.csv --output report.md --prompt "Sum up tickets.csv in report.md"',
        'promote run --continue run-5d1c9a7e02b4 --prompt "Which of those are refunds?"',
      ),
    );
  runs(run, async () => (await import("../commands/run.ts")).run);

  defineLeavesCommands(program.command("leaves").description("See and stop leaves"));

  const usage = withClusterOptions(program.command("usage"))
    .description("Add up what leaves have used and cost")
    .option("--by <what>", "user, bundle, label, or label=NAME for one label's values", "user")
    .option("--since <when>", "the first day in UTC, such as 30d or 2027-01-01", "30d")
    .option("--until <when>", "the last day (default: today)")
    .addHelpText(
      "after",
      examples(
        "promote usage --by bundle --since 7d",
        "promote usage --by label=team --since 2027-01-01 --until 2027-01-31 --json",
      ),
    );
  runs(usage, async () => (await import("../commands/usage.ts")).usage);

  const revoke = withClusterOptions(program.command("revoke"))
    .description("Refuse new leaves of a revision, and cancel those that are queued or running")
    .argument("<digest>", "the revision, or its first digits")
    .option("--purge", "also erase from Redis and the pods what only this revision uses")
    .addOption(new Option("--undo", "lift the revocation").conflicts("purge"))
    .addHelpText(
      "after",
      examples("promote revoke 3f9a1c20b7de", "promote revoke 3f9a1c20b7de --purge"),
    );
  runs(revoke, async () => (await import("../commands/revoke.ts")).revoke);
}

function defineLeavesCommands(leaves: Command): void {
  const load = () => import("../commands/leaves.ts");
  const statuses = ["queued", "running", "responded", "failed", "aborted"];
  const list = withClusterOptions(leaves.command("list"))
    .description("List leaves, newest first")
    .addOption(new Option("--status <status>", "only those in this state").choices(statuses))
    .option("--bundle <name>", `only those of ${BUNDLE}`)
    .option("--user <name>", "only those that this user submitted")
    .option("--label <name=value>", "only those with this label")
    .option("--run <id>", "only those of this workflow run")
    .option("--since <when>", "go back to this day, such as 30d or 2027-01-31, into expired leaves")
    .option("--limit <count>", "how many to list", parseCount, 50)
    .addHelpText("after", examples("promote leaves list --status running"));
  runs(list, async () => (await load()).list);

  const show = withClusterOptions(leaves.command("show"))
    .description("Print a leaf's record: who submitted what, and what it ran on")
    .argument("<session-id>")
    .addHelpText("after", examples("promote leaves show run-5d1c9a7e02b4"));
  runs(show, async () => (await load()).show);

  const attach = withClusterOptions(leaves.command("attach"))
    .description("Wait for a leaf, and print its answer. Leaving cancels nothing")
    .argument("<session-id>")
    .option("--patch <file>", "write the leaf's changes here instead of printing them")
    .addHelpText("after", examples("promote leaves attach run-5d1c9a7e02b4"));
  runs(attach, async () => (await import("../commands/run.ts")).attach);

  const copy = withClusterOptions(leaves.command("cp"))
    .description("Write the files that a leaf kept for --output")
    .argument("<session-id>")
    .argument("[dir]", "where to write them", ".")
    .option("--force", "replace files that differ")
    .addHelpText("after", examples("promote leaves cp run-5d1c9a7e02b4 reports"));
  runs(copy, async () => (await load()).copy);

  const logs = withClusterOptions(leaves.command("logs"))
    .description("Print a leaf's transcript")
    .argument("<session-id>")
    .option("-f, --follow", "go on until the leaf ends")
    .addHelpText("after", examples("promote leaves logs run-5d1c9a7e02b4 --follow"));
  runs(logs, async () => (await load()).logs);

  const cancel = withClusterOptions(leaves.command("cancel"))
    .description("Cancel leaves, and wait until they have stopped")
    .argument("[session-id...]")
    .option("--bundle <name>", `all that are queued or running of ${BUNDLE}`, onlyOnce)
    .option("--run <id>", "all of this workflow run", onlyOnce)
    .option(
      "--label <name=value>",
      "all with this label, and with any others that are given",
      collect,
    )
    .addHelpText(
      "after",
      examples(
        "promote leaves cancel run-5d1c9a7e02b4",
        "promote leaves cancel --bundle billing --label batch=nightly",
      ),
    );
  runs(cancel, async () => (await load()).cancel);
}

/** Commander would keep only the last, and the command would cancel less than it was asked to. */
function onlyOnce(value: string, earlier?: string): string {
  if (earlier !== undefined)
    throw new InvalidArgumentError("Give it once, and run the command for each.");
  return value;
}

function parseCount(text: string): number {
  if (!/^[1-9]\d{0,4}$/.test(text))
    throw new InvalidArgumentError("Give a number from 1 to 99999.");
  return Number(text);
}
