import { Argument, type Command } from "commander";
import { candidatesFor, SCRIPTS } from "../completion.ts";
import { examples, runs, withClusterOptions } from "./define.ts";

/** The commands that set a machine up, and find out what is wrong with it. */
export function defineSetupCommands(program: Command): void {
  const init = program
    .command("init")
    .description("Give the project a Claude Code configuration that holds only what it needs")
    .option("--project <dir>", "the project (default: the current folder)")
    .addHelpText("after", examples("promote init"));
  runs(init, async () => (await import("../commands/init.ts")).init);

  const doctor = withClusterOptions(program.command("doctor"))
    .description("Check the cluster and the installation, with a remedy for each failure")
    .option("--pool <name>", "the pool to check", "default")
    .addHelpText("after", examples("promote doctor -n agents"));
  runs(doctor, async () => (await import("../commands/doctor.ts")).doctor);

  const completion = program
    .command("completion")
    .description("Print a shell's completion script")
    .addArgument(new Argument("<shell>", "your shell").choices(Object.keys(SCRIPTS)))
    .addHelpText(
      "after",
      examples("source <(promote completion bash)", "promote completion fish | source"),
    );
  runs(completion, async () => async (_, shell: keyof typeof SCRIPTS) => {
    return { json: { script: SCRIPTS[shell] }, text: SCRIPTS[shell] };
  });

  program
    .command("__complete", { hidden: true })
    .argument("[words...]")
    .action((words: string[]) => {
      for (const candidate of candidatesFor(program, words)) console.log(candidate);
    });
}
