import type { Command } from "commander";
import { examples, runs, withClusterOptions, withTimeout } from "./define.ts";

/** The commands that start from the configuration on this machine. */
export function defineBundleCommands(program: Command): void {
  const build = withBuildOptions(program.command("build"))
    .description("Pack the configuration and write the lockfile, without a cluster")
    .option("--out <file>", "also write the bundle as a .tar.gz")
    .addHelpText(
      "after",
      examples("promote build --entry review", "promote build --out bundle.tar.gz"),
    );
  runs(build, async () => (await import("../commands/build.ts")).build);

  const push = withTimeout(withClusterOptions(withBuildOptions(program.command("push"))))
    .description("Build, upload what is missing, apply the resource and wait until it is Ready")
    .option("--redis-url <url>", "reach Redis directly instead of through a tunnel")
    .option("--no-apply", "only upload the blob, for a resource that GitOps applies")
    .option("--take-over", "write the spec even if a GitOps tool manages the resource")
    .option("--no-wait", "do not wait for Ready")
    .addHelpText("after", examples("promote push", "promote push --entry review -n agents"));
  runs(push, async () => (await import("../commands/push.ts")).push);
}

function withBuildOptions(command: Command): Command {
  return command
    .option("--entry <name>", "the command or skill that a leaf runs by default")
    .option("--name <name>", "the name of the PromotedBundle (default: the project folder's)")
    .option("--pool <name>", 'the pool to warm (default: "default")')
    .option("--project <dir>", "the project (default: the current folder)");
}
