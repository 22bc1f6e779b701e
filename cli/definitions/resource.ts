import { type Command, Option } from "commander";
import { retryChecksOption, skipChecksOption } from "./checks.ts";
import { examples, runs, withClusterOptions, withTimeout } from "./define.ts";

/** The commands that start from a PromotedBundle. */
export function defineResourceCommands(program: Command): void {
  const status = withClusterOptions(program.command("status"))
    .description("List the bundles, or explain the state of one")
    .argument("[name]", "the PromotedBundle")
    .addHelpText("after", examples("promote status", "promote status billing"));
  runs(status, async () => (await import("../commands/status.ts")).status);

  const manifest = program
    .command("manifest")
    .description("Print the PromotedBundle for a lockfile, to commit for GitOps")
    .argument("[lockfile]", "the lockfile (default: the project's)")
    .option("--project <dir>", "the project (default: the current folder)")
    .option("-n, --namespace <name>", "the namespace to write into the resource")
    .option("--oci <repository>", "the repository to name as the source (default: the lockfile's)")
    .option("--pull-secret <name>", "the Secret with which the operator reads it")
    .addHelpText("after", examples("promote manifest > deploy/billing.yaml"));
  runs(manifest, async () => (await import("../commands/manifest.ts")).manifest);

  const history = withBundleName(program.command("history"))
    .description("List a bundle's revisions, with their scores, pushers and commits")
    .addHelpText("after", examples("promote history billing"));
  runs(history, async () => (await import("../commands/history.ts")).history);

  const accept = withTimeout(withClusterOptions(program.command("accept")))
    .description("Run a candidate's cases, and make it current if they pass")
    .argument("[bundle]", "the candidate's digest, or a name (default: the project's revision)")
    .addOption(retryChecksOption())
    .addOption(skipChecksOption())
    .addHelpText(
      "after",
      examples(
        "promote accept",
        "promote accept 4f2a19c07be3",
        "promote accept billing --retry-checks",
      ),
    );
  runs(accept, async () => (await import("../commands/accept.ts")).accept);

  const rollback = withTimeout(withBundleName(program.command("rollback")))
    .description("Make an earlier revision current again; needs no checkout")
    .option("--to <revision>", "its number, or the start of its digest (default: the one before)")
    .addOption(new Option("--release", "end a rollback that holds against GitOps").conflicts("to"))
    .addHelpText("after", examples("promote rollback billing", "promote rollback billing --to 3"));
  runs(rollback, async () => (await import("../commands/rollback.ts")).rollback);
}

function withBundleName(command: Command): Command {
  return withClusterOptions(command).argument(
    "[name]",
    "the PromotedBundle (default: the project's)",
  );
}
