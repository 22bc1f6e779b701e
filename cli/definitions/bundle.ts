import { type Command, InvalidArgumentError, Option } from "commander";
import { retryChecksOption, skipChecksOption } from "./checks.ts";
import { collect, examples, runs, withClusterOptions, withTimeout } from "./define.ts";

const REDIS_URL = [
  "--redis-url <url>",
  "reach Redis directly instead of through a tunnel",
] as const;
const VERBOSE = ["-v, --verbose", "list every warning, and everything that stays behind"] as const;

/** The commands that move a bundle between this machine and the cluster. */
export function defineBundleCommands(program: Command): void {
  const build = withBuildOptions(program.command("build"))
    .description("Pack the configuration and write the lockfile, without a cluster")
    .option("--out <file>", "also write the bundle as a .tar.gz")
    .addOption(
      new Option("--check", "write nothing, and exit 4 if the lockfile is out of date").conflicts(
        "out",
      ),
    )
    .option(...VERBOSE)
    .addHelpText(
      "after",
      examples(
        "promote build --entry review",
        "promote build --scope project",
        "promote build --check",
      ),
    );
  runs(build, async () => (await import("../commands/build.ts")).build);

  const push = withTimeout(withClusterOptions(withBuildOptions(program.command("push"))))
    .description("Build, upload what is missing, apply the resource and wait until it is Ready")
    .option(
      "--locked",
      "push only the lockfile's digest (default: under CI, if there is a lockfile)",
    )
    .option("--no-locked", "push what this machine has, also under CI")
    .option("--verify", "ask a live pod which programs it has, instead of the inventory")
    .option("-y, --yes", "do not ask before personal files first travel")
    .option(...REDIS_URL)
    .option("--plain-http", "reach the registry without TLS")
    .option(
      "--no-apply",
      "only upload, for a resource that GitOps applies (with --oci: no cluster)",
    )
    .option("--take-over", "replace a resource that GitOps manages, or that holds another's files")
    .addOption(
      new Option("-w, --watch", "push again at every save, until Ctrl-C").conflicts("locked"),
    )
    .addOption(
      new Option(
        "--candidate",
        "warm it and check its start, but do not make it current",
      ).conflicts("apply"),
    )
    .addOption(retryChecksOption().conflicts(["apply", "watch"]))
    .addOption(skipChecksOption().conflicts(["apply", "watch", "candidate"]))
    .option("--no-wait", "do not wait for Ready")
    .option(...VERBOSE)
    .addHelpText(
      "after",
      examples("promote push", "promote push --watch", "promote push --entry review -n agents"),
    );
  runs(push, async () => (await import("../commands/push.ts")).push);

  const diff = withClusterOptions(withBuildOptions(program.command("diff")))
    .description("Show how this machine differs from the lockfile or the cluster, or two revisions")
    .argument("[from]", "a PromotedBundle's name, or a digest (implies --cluster)")
    .argument("[to]", "the same (default: this machine)")
    .option("--cluster", "compare with the cluster, file by file (any cluster option implies it)")
    .option("--exit-code", "exit 4 if there is a difference")
    .option(...REDIS_URL)
    .addHelpText(
      "after",
      examples("promote diff", "promote diff --cluster", "promote diff billing 4f2a19c07be3"),
    );
  runs(diff, async () => (await import("../commands/diff.ts")).diff);

  const pull = withClusterOptions(program.command("pull"))
    .description("Verify a bundle from the cluster and unpack it into a new folder")
    .argument("<bundle>", "a PromotedBundle's name, or a digest")
    .argument("[folder]", "where to unpack it (default: bundle-DIGEST)")
    .option(...REDIS_URL)
    .addHelpText("after", examples("promote pull billing", "promote pull sha256:4f2a… audit"));
  runs(pull, async () => (await import("../commands/pull.ts")).pull);
}

function withBuildOptions(command: Command): Command {
  command
    .optionsGroup("Build options, which the lockfile remembers:")
    .option("--entry <name>", "the command or skill that a leaf runs by default")
    .option("--name <name>", "the name of the PromotedBundle (default: the project folder's)")
    .option("--pool <name>", 'the pool to warm (default: "default")')
    .option("--oci <repository>", "also keep the bundle in this registry, as HOST/PATH")
    .option("--pull-secret <name>", "the Secret with which the operator reads that registry")
    .option("--scope <scope>", "all (default), or project for the repository alone")
    .option("--mode <mode>", "unattended (default), or attended if someone answers questions")
    .option("--runtime <name>", "pi or claude (default: pi, unless something needs claude)")
    .option("--require-binary <name>", "a program that the pool must have (repeatable)", collect)
    .option("--deny <pattern>", "keep a skill, hook, server or path back (repeatable)", collect)
    .option("--memory", "send memory (default)")
    .option("--no-memory", "keep memory back")
    .option("--memory-dir <dir>", "take memory from this folder instead of Claude Code's")
    .option("--system-prompt <file>", "replace the system prompt")
    .option("--append-system-prompt <file>", "add to the system prompt (repeatable)", collect)
    .option("--drop-interactive", "keep back the skills that ask a person")
    .option("--strict", "make warnings block")
    .option("--no-strict", "let warnings pass (default, except after promote init)")
    .option("--check-threshold <score>", "what each eval case must score (default: 1)", number)
    .option("--check-runs <count>", "how often each case runs (default: its own number)", number)
    .option("--check-cost <usd>", "what a revision's cases may cost (default: 10)", number)
    .option("--inventory <file>", "the programs of a custom sandbox image, one on each line")
    .option(
      "--accept-secret <fingerprint>",
      "accept one false hit of the scan (repeatable)",
      collect,
    );
  const remembered = new Map(
    command.options
      .filter((option) => !option.negate)
      .map((option) => [option.name(), option.attributeName()]),
  );
  const forget = (flag: string, previous?: string[]) => {
    const key = remembered.get(flag.replace(/^(--)?(no-)?/, ""));
    if (!key) throw new InvalidArgumentError(`Name one of: ${[...remembered.keys()].join(", ")}.`);
    return collect(key, previous);
  };
  return command
    .optionsGroup("Options:")
    .option(
      "--forget <option>",
      "stop using a remembered option, such as deny (repeatable)",
      forget,
    )
    .addOption(
      new Option("--update-plugin <name>", "pin a plugin's newest commit (repeatable)")
        .argParser((name: string, earlier?: string[]) => collect(name, earlier))
        .conflicts(["watch", "locked"]),
    )
    .option("--project <dir>", "the project (default: the current folder)");
}

function number(text: string): number {
  if (!/^\d*\.?\d+$/.test(text)) throw new InvalidArgumentError("Give a number, such as 3 or 0.8.");
  return Number(text);
}
